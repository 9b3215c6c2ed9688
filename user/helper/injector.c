#include "helper/injector.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <linux/futex.h>

#include "base/clock.h"
#include "base/io.h"
#include "helper/embedded.h"
#include "helper/seccomp.h"
#include "helper/stub/stub.h"
#include "helper/stub_placement.h"
#include "helper_protocol.h"
#include "target/process.h"

#define PATIENCE (2 * NS_PER_SECOND)
#define MAX_STACK_IN_USE (1U << 20)
#define SYSCALL_SIZE 2

/* What the kernel leaves in rax for a call that it will restart. */
#define FIRST_RESTART_CODE 512
#define RESTART_WITH_BLOCK 516

enum outcome {
    BORROWED,
    UNSUITABLE,
    REFUSED
};

struct injection {
    pid_t pid;
    struct stub stub;
    uint64_t deadline;
    GError **error;
};

/* A thread that waits like this holds none of the loader's or the allocator's locks, and the kernel
 * restarts its call unseen. libc waits for its own locks with FUTEX_WAIT and the value 2. epoll is
 * left out, because a stop makes it fail with EINTR. */
static bool is_safe_wait(uint64_t number, uint64_t second, uint64_t third)
{
    switch (number) {
    case SYS_futex:
        return (second & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ||
               ((second & FUTEX_CMD_MASK) == FUTEX_WAIT && (uint32_t)third == 0);
    case SYS_read:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_clock_nanosleep:
    case SYS_wait4:
    case SYS_pause:
        return true;
    default:
        return false;
    }
}

/* "NUMBER 0xARGUMENT...", or "running". */
static bool seems_to_wait_safely(pid_t tid)
{
    auto_close int fd = process_open(tid, "syscall");
    g_autofree char *text = read_text(fd, 256, NULL);
    uint64_t words[4];
    char *at = text;

    if (!text)
        return true; /* not every kernel says, and the registers will */
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = g_ascii_strtoull(at, &at, 0);
    return g_ascii_isdigit(*text) && is_safe_wait(words[0], words[2], words[3]);
}

/* Leaves the stop to be reported again, so that a signal is not lost if we die now. */
static bool await_stop(const struct injection *injection, pid_t tid, siginfo_t *stop)
{
    for (*stop = (siginfo_t){0};
         waitid(P_PID, (id_t)tid, stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
         !stop->si_pid && clock_now() < injection->deadline;)
        g_usleep(50);
    return stop->si_pid && stop->si_code == CLD_TRAPPED;
}

/* Only glibc's own stacks are sure to end in a guard page, where the read fails. */
static bool write_below_stack(pid_t tid, const struct user_regs_struct *registers, uint64_t top,
                              uint64_t resume_at, bool is_first)
{
    size_t size = HELPER_IMAGE_SIZE + STUB_WORKSPACE + sizeof(resume_at);
    g_autofree uint8_t *area = g_malloc(size);
    struct iovec here = {area, size};
    struct iovec there = {(void *)(top + sizeof(resume_at) - size), size};

    if ((!is_first && registers->fs_base - registers->rsp > MAX_STACK_IN_USE) ||
        process_vm_readv(tid, &here, 1, &there, 1, 0) != (ssize_t)size)
        return false;
    memcpy(area, helper_image, HELPER_IMAGE_SIZE);
    memcpy(area + size - sizeof(resume_at), &resume_at, sizeof(resume_at));
    return process_vm_writev(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static enum outcome redirect(const struct injection *injection, pid_t tid)
{
    struct process_status status;
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0 || !process_read_status(tid, &status))
        return UNSUITABLE;
    if (status.has_shadow_stack)
        return fail(injection->error, "it runs with a shadow stack"), REFUSED;
    if (status.has_seccomp && !seccomp_check(tid, injection->error))
        return REFUSED;

    uint64_t restart_code = 0 - registers.rax;
    if (restart_code < FIRST_RESTART_CODE || restart_code > RESTART_WITH_BLOCK ||
        !is_safe_wait(registers.orig_rax, registers.rsi, registers.rdx))
        return UNSUITABLE;
    if (!stub_write(&injection->stub, tid, injection->error))
        return REFUSED;

    /* The stub returns to the call's instruction, as the kernel would have. */
    uint64_t top = registers.rsp - STUB_RED_ZONE - sizeof(uint64_t);
    if (!write_below_stack(tid, &registers, top, registers.rip - SYSCALL_SIZE,
                           tid == injection->pid))
        return UNSUITABLE;
    registers.rax = restart_code == RESTART_WITH_BLOCK ? SYS_restart_syscall : registers.orig_rax;
    registers.orig_rax = UINT64_MAX;
    registers.rsp = top;
    registers.rip = injection->stub.address;
    return ptrace(PTRACE_SETREGS, tid, NULL, &registers) == 0 ? BORROWED : UNSUITABLE;
}

static enum outcome borrow(const struct injection *injection, pid_t tid)
{
    enum outcome outcome = UNSUITABLE;
    siginfo_t stop;

    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) {
        if (errno == ESRCH || process_has_exited(tid))
            return UNSUITABLE;
        return fail(injection->error,
                    "ptrace is refused: %s (a debugger may have it, or CAP_SYS_PTRACE is missing)",
                    strerror(errno)),
               REFUSED;
    }
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0 || !await_stop(injection, tid, &stop))
        return fail(injection->error, "a thread of it exited, or did not stop in time"), REFUSED;

    /* Or else the job is being stopped, or a signal came first and has to be passed on. */
    if (stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8))
        outcome = redirect(injection, tid);
    ptrace(PTRACE_DETACH, tid, NULL, (long)(stop.si_status >> 8 ? 0 : stop.si_status));
    return outcome;
}

/* The newest threads are tried first: they are the pools', which the job misses least. */
static enum outcome borrow_any(const struct injection *injection)
{
    g_autoptr(GArray) tids = process_list_threads(injection->pid);
    enum outcome outcome = UNSUITABLE;
    struct process_status status;

    if (process_has_exited(injection->pid) || !process_read_status(injection->pid, &status))
        return fail(injection->error, "it has exited"), REFUSED;
    if (status.is_stopped)
        return fail(injection->error, "it is stopped (`kill -CONT %d` lets it go on)",
                    injection->pid),
               REFUSED;
    for (guint i = tids->len; outcome == UNSUITABLE && i-- > 0;)
        if (seems_to_wait_safely(g_array_index(tids, pid_t, i)))
            outcome = borrow(injection, g_array_index(tids, pid_t, i));
    return outcome;
}

static void *trace(void *data)
{
    const struct injection *injection = data;
    enum outcome outcome;

    while ((outcome = borrow_any(injection)) == UNSUITABLE && clock_now() < injection->deadline)
        g_usleep(20000);
    if (outcome == UNSUITABLE)
        fail(injection->error, "none of its threads came to wait at a safe place");
    return GINT_TO_POINTER(outcome == BORROWED);
}

/* The tracer is a thread of its own. When that ends, the kernel lets go of whatever it still held.
 */
bool inject_helper(pid_t pid, GError **error)
{
    struct injection injection = {.pid = pid, .error = error};
    bool is_prepared = stub_prepare(&injection.stub, pid, error);
    G_GNUC_UNUSED auto_close int memory = injection.stub.memory;

    injection.deadline = clock_now() + PATIENCE;
    return is_prepared && g_thread_join(g_thread_new("injector", trace, &injection));
}

char *inject_read_refusal(pid_t pid)
{
    auto_close int fd = process_open_memfd(pid, HELPER_IMAGE_NAME, O_RDONLY);
    g_autofree char *text = fd < 0 ? NULL : read_text(fd, 512, NULL);

    return text && *text && !g_str_has_prefix(text, ELFMAG) ? g_steal_pointer(&text) : NULL;
}
