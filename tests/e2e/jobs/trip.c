/* For LD_PRELOAD into jitscope. After its TRIP_STEPth step in another process, this kills TRIP_PID,
 * or jitscope itself if that is 0. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

typedef long function(long, long, long, long, long, long);

static long step(const char *name, long a, long b, long c, long d, long e, long f)
{
    static long steps;
    static long words;
    long result = ((function *)dlsym(RTLD_NEXT, name))(a, b, c, d, e, f);
    int code = errno;
    const char *wanted = getenv("TRIP_STEP");
    const char *victim = getenv("TRIP_PID");
    pid_t pid = victim ? (pid_t)strtol(victim, NULL, 10) : 0;

    /* waitid() is polled, and is a step once it has found something. The stub is written word by
     * word, and its step comes with half of it written. */
    bool is_step = name[0] == 'w' ? ((siginfo_t *)c)->si_pid != 0
                   : strcmp(name, "ptrace") == 0 && (int)a == PTRACE_POKETEXT ? ++words == 64
                                                                              : true;
    if (is_step && wanted && ++steps == strtol(wanted, NULL, 10))
        kill(pid ? pid : getpid(), SIGKILL);
    errno = code;
    return result;
}

#define WRAP(name)                                                                                 \
    function wrap_##name __asm__(#name);                                                           \
    long wrap_##name(long a, long b, long c, long d, long e, long f)                               \
    {                                                                                              \
        return step(#name, a, b, c, d, e, f);                                                      \
    }

WRAP(ptrace)
WRAP(waitid)
WRAP(process_vm_writev)
