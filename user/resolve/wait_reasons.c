#include "resolve/wait_reasons.h"

#include <sys/syscall.h>

static enum wait_reason explain_futex(const struct job *job, const struct unwound_stack *stack,
                                      enum sample_role role)
{
    enum wait_reason reason =
        the_interpreter.explain_futex(job->states[FRAMEWORK_INTERPRETER], stack, role);

    EACH_FRAMEWORK (id, ops)
        if (reason == WAIT_OTHER)
            reason = frameworks[id]->ops->explain_futex(job->states[id], stack, role);
    return reason == WAIT_OTHER ? WAIT_LOCK : reason;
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

enum wait_reason wait_reason_of(const struct job *job, const struct unwound_stack *stack,
                                enum sample_role role)
{
    const struct stack_event *event = stack->event;

    if (event->wait.state == STATE_RUNNABLE || event->wait.state == STATE_PREEMPTED)
        return WAIT_CPU;
    if (event->wait.state & (STATE_STOPPED | STATE_TRACED))
        return WAIT_STOPPED;
    if (event->wait.for_io)
        return WAIT_DISK;
    switch (modern_syscall(event->wait.syscall)) {
    case SYS_futex:
        return explain_futex(job, stack, role);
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
