#include "resolve/wait_reasons.h"

#include <string.h>
#include <sys/syscall.h>

#include "frameworks/cuda/probes.h"

/* Whether XLA is called by the innermost Python frame, and not the other way round. */
static bool is_inside_xla(const struct stack_event *event, const struct native_stack *stack)
{
    uint64_t python = UINT64_MAX;

    for (size_t i = event->python.depth; i-- > 0;)
        python = event->python.frames[i].anchor ? event->python.frames[i].anchor : python;
    for (size_t i = 0; i < stack->depth && stack->frames[i].cfa <= python; i++) {
        const char *name =
            stack->frames[i].function ? image_name(stack->frames[i].function->image) : "";

        if (strcmp(name, "libjax_common.so") == 0 || strcmp(name, "xla_extension.so") == 0 ||
            strcmp(name, CUDA_PLUGIN_FILE) == 0)
            return true;
    }
    return false;
}

/* The GIL's mutex and condition lie in _PyRuntime, and nothing else there is a futex for long. */
static enum wait_reason explain_futex(const struct stack_event *event,
                                      const struct native_stack *stack,
                                      const struct cpython_view *python, enum sample_role role)
{
    if (event->registers[REGISTER_ARGUMENT] - python->runtime < python->runtime_size)
        return WAIT_GIL;
    if (role == ROLE_COMPILER)
        return WAIT_COMPILER;
    if (role == ROLE_POOL)
        return WAIT_WORK;
    return event->python.depth > 0 && is_inside_xla(event, stack) ? WAIT_RESULT : WAIT_LOCK;
}

/* Newer architectures, such as arm64, have only the later form of each. */
static int modern_syscall(int number)
{
    switch (number) {
#ifdef SYS_pause
    case SYS_pause:
        return SYS_nanosleep;
    case SYS_select:
        return SYS_pselect6;
    case SYS_poll:
    case SYS_epoll_wait:
        return SYS_epoll_pwait;
#endif
    default:
        return number;
    }
}

enum wait_reason wait_reason_of(const struct stack_event *event, const struct native_stack *stack,
                                const struct cpython_view *python, enum sample_role role)
{
    if (event->wait.state == STATE_RUNNABLE || event->wait.state == STATE_PREEMPTED)
        return WAIT_CPU;
    if (event->wait.state & (STATE_STOPPED | STATE_TRACED))
        return WAIT_STOPPED;
    if (event->wait.for_io)
        return WAIT_DISK;
    switch (modern_syscall(event->wait.syscall)) {
    case SYS_futex:
        return explain_futex(event, stack, python, role);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return WAIT_SLEEP;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
        return event->wait.state == STATE_SLEEPING ? WAIT_PIPE : WAIT_DISK;
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_openat:
        return WAIT_DISK;
    case SYS_pselect6:
    case SYS_ppoll:
        return event->registers[REGISTER_ARGUMENT] ? WAIT_PIPE : WAIT_SLEEP;
    case SYS_epoll_pwait:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
        return WAIT_PIPE;
    case SYS_wait4:
    case SYS_waitid:
        return WAIT_CHILD;
    default:
        return WAIT_OTHER;
    }
}
