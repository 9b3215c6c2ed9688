/* Preloaded into jitscope, this makes the kernel seem to refuse what REFUSE names: "timers",
 * "tracepoints", which are let through until the timers have been opened, or "code", which is to
 * write that through /proc/PID/mem. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define ARGUMENT_COUNT 6

long syscall(long number, ...);
int ioctl(int fd, unsigned long request, ...);
long pwrite(int fd, const void *bytes, size_t size, long offset);

static bool has_timers;

static bool refuses(const char *what)
{
    const char *named = getenv("REFUSE");

    errno = ENOMEM;
    return named && strcmp(named, what) == 0;
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long words[ARGUMENT_COUNT];
    va_list args;

    va_start(args, number);
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        words[i] = va_arg(args, long);
    va_end(args);
    if (number == SYS_bpf && (int)words[0] == BPF_LINK_CREATE && has_timers &&
        refuses("tracepoints") &&
        ((union bpf_attr *)words[1])->link_create.attach_type == BPF_TRACE_RAW_TP)
        return -1;
    if (number == SYS_bpf && (int)words[0] == BPF_RAW_TRACEPOINT_OPEN && has_timers &&
        refuses("tracepoints"))
        return -1;
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list args;

    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    has_timers |= request == PERF_EVENT_IOC_SET_BPF;
    if (request == PERF_EVENT_IOC_PERIOD && refuses("timers"))
        return -1;
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

long pwrite(int fd, const void *bytes, size_t size, long offset)
{
    struct statfs system;

    if (refuses("code") && fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
