#include "helper/seccomp.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/syscall.h>

#define MAX_FILTERS 1024

/* All that the stub, a new thread, dlopen and the helper call. */
static const int needed[] = {
    SYS_memfd_create,    SYS_write,  SYS_pwrite64, SYS_close,      SYS_rt_sigprocmask,
    SYS_clone,           SYS_clone3, SYS_mmap,     SYS_mprotect,   SYS_munmap,
    SYS_madvise,         SYS_openat, SYS_read,     SYS_newfstatat, SYS_fstat,
    SYS_set_robust_list, SYS_rseq,   SYS_exit,     SYS_futex,      SYS_ftruncate,
    SYS_fcntl,           SYS_prctl,  SYS_gettid,   SYS_nanosleep,  SYS_clock_nanosleep,
    SYS_restart_syscall};

static bool holds(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGE:
        return value >= jump->k;
    case BPF_JGT:
        return value > jump->k;
    default:
        return value & jump->k;
    }
}

/* Arguments count as zeros. An instruction that libseccomp never writes is taken for a kill. */
static uint32_t evaluate(const struct sock_filter *program, size_t length, int number)
{
    uint32_t value = 0;

    for (size_t at = 0; at < length; at++) {
        const struct sock_filter *step = &program[at];

        if (step->code == (BPF_RET | BPF_K))
            return step->k;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS))
            value = step->k == offsetof(struct seccomp_data, nr)     ? (uint32_t)number
                    : step->k == offsetof(struct seccomp_data, arch) ? AUDIT_ARCH_X86_64
                                                                     : 0;
        else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step->k;
        else if (step->code == (BPF_JMP | BPF_JA))
            at += step->k;
        else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
            at += holds(step, value) ? step->jt : step->jf;
        else
            break;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static const char *explain_refusal(int code)
{
    if (code != EACCES)
        return strerror(code);
    return prctl(PR_GET_SECCOMP) > 0
               ? "jitscope has a filter of its own (under systemd, add jitscope-agent-gpu.conf; in "
                 "a container, turn its seccomp profile off)"
               : "that takes CAP_SYS_ADMIN";
}

bool seccomp_check(pid_t tid, GError **error)
{
    g_autofree struct sock_filter *program = g_new(struct sock_filter, BPF_MAXINSNS);

    for (long index = 0; index < MAX_FILTERS; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program);

        if (length < 0 && errno == ENOENT)
            return true;
        if (length < 0)
            return fail(error,
                        "it runs under seccomp, and its filter cannot be read: %s. A job that is "
                        "started with the helper in CUDA_INJECTION64_PATH needs no such check",
                        explain_refusal(errno));
        for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
            uint32_t action =
                evaluate(program, (size_t)length, needed[i]) & SECCOMP_RET_ACTION_FULL;

            if (action == SECCOMP_RET_KILL_PROCESS || action == SECCOMP_RET_KILL_THREAD ||
                action == SECCOMP_RET_TRAP)
                return fail(error, "its seccomp filter would kill it for system call %d",
                            needed[i]);
        }
    }
    return fail(error, "it has over %d seccomp filters", MAX_FILTERS);
}
