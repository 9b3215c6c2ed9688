#include "import/python_names.h"

#include <string.h>

#include "capture/python_frames.h"

#define NO_MODULE "$<unknown> "

static const char standard_modules[] =
    " _collections_abc _weakrefset abc argparse ast asyncio base64 bisect cProfile codecs "
    "collections concurrent contextlib contextvars copy copyreg ctypes dataclasses datetime dis "
    "encodings enum fnmatch fractions functools genericpath glob gzip hashlib heapq hmac http "
    "importlib "
    "inspect json linecache logging multiprocessing numbers os pathlib pickle posixpath pprint "
    "queue random re runpy selectors shutil signal socket socketserver ssl string subprocess "
    "tempfile textwrap threading tokenize traceback types typing unittest urllib uuid warnings "
    "weakref zipfile ";

/* jax.profiler gives no folder at all. These are JAX's files that a program calls directly. */
static const char jax_modules[] =
    " api_util array_constructors array_methods basearray lax lax_numpy linear_util named_sharding "
    "pjit prng pxla reductions sharding_impls source_info_util traceback_util tree_util ufunc_api "
    "ufuncs xla_bridge ";

/* A program may have files of these names too, so there the function or the caller must tell. */
static const char common_modules[] = " api array config core dispatch dtypes errors indexing mesh "
                                     "profiler sharding slicing stages tree util ";
static const char jax_functions[] =
    " __array__ __bool__ __enter__ __exit__ __float__ __format__ __int__ _value bind "
    "block_until_ready device_get device_put flatten grad_f jit leaves map ndim shape sharding "
    "start_trace stop_trace trace unflatten vmap_f wrapper ";

static bool is_in_jax(const char *path, const char *function, enum python_caller caller)
{
    return caller == CALLER_DISPATCH || python_path_begins_with(path, jax_modules) ||
           (python_path_begins_with(path, common_modules) &&
            (caller == CALLER_JAX || python_path_begins_with(function, jax_functions)));
}

static char *restore_path(const char *path, bool is_jaxs)
{
    const char *folder = "";

    if (*path == '/' || *path == '<')
        folder = "";
    else if (python_path_begins_with(path, standard_modules))
        folder = "…/lib/python3.x/";
    else if (is_jaxs)
        folder = "…/jax/_src/";
    else if (strchr(path, '/') && python_is_known_package(path))
        folder = "…/site-packages/";
    return g_strconcat(folder, path, NULL);
}

struct python_call python_names_parse(const char *name, enum python_caller caller)
{
    bool is_jaxs = *name == '$';
    const char *after = is_jaxs ? strrchr(name, ' ') : g_strrstr(name, "): ");
    const char *line = after ? memrchr(name, is_jaxs ? ':' : '(', (size_t)(after - name)) : NULL;

    if (!line && g_str_has_prefix(name, NO_MODULE))
        name += strlen(NO_MODULE) - 1;
    if (!line)
        return (struct python_call){.function = g_strdup(name + is_jaxs), .file = g_strdup("")};

    g_autofree char *path = g_strndup(name + is_jaxs, (size_t)(line - name) - is_jaxs);
    const char *function = after + (is_jaxs ? 1 : strlen("): "));
    bool is_own = is_jaxs && is_in_jax(path, function, caller);

    return (struct python_call){.function = g_strdup(function),
                                .file = restore_path(path, is_own),
                                .line = (uint32_t)g_ascii_strtoull(line + 1, NULL, 10),
                                .is_jaxs = is_own};
}

bool python_names_is_built_in(const char *name)
{
    return *name == '$' ? !strchr(name, ':') : g_str_has_prefix(name, "<built-in ");
}

/* A trace lacks the built-in calls that were under way when it began, and JAX's lacks its own. */
static void find_waiting_function(const char *name, struct trace_event *event)
{
    static const struct {
        const char *file;
        const char *function;
        enum wait_reason reason;
    } waits[] = {
        {"threading.py", " wait", WAIT_LOCK},
        {"threading.py", " _wait_for_tstate_lock", WAIT_LOCK},
        {"selectors.py", " select", WAIT_PIPE},
        {"multiprocessing/connection.py", " _recv", WAIT_PIPE},
        {"concurrent/futures/thread.py", " _worker", WAIT_LOCK},
        {"socket.py", " accept", WAIT_PIPE},
        {"api.py", " block_until_ready", WAIT_RESULT},
        {"api.py", " try_to_block", WAIT_RESULT},
    };

    name += *name == '$';
    for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
        if (*name == *waits[i].file && g_str_has_prefix(name, waits[i].file) &&
            g_str_has_suffix(name, waits[i].function)) {
            event->is_wait = true;
            event->wait = (uint8_t)waits[i].reason;
        }
    }
}

void python_names_find_wait(const char *name, struct trace_event *event)
{
    static const struct {
        const char *torch; /* how the name begins, after "<built-in " */
        const char *jax;   /* all of it */
        enum wait_reason reason;
    } waits[] = {
        {"function sleep>", "$time sleep", WAIT_SLEEP},
        {"method acquire of _thread.", "$<unknown> acquire", WAIT_LOCK},
        {"method acquire of _multiprocessing.", "$_multiprocessing acquire", WAIT_LOCK},
        {"method get of _queue.", "$_queue get", WAIT_LOCK},
        {"method poll of select.", "$<unknown> poll", WAIT_PIPE},
        {"function select>", "$select select", WAIT_PIPE},
        {"method recv", "$<unknown> recv", WAIT_PIPE},
        {"method _accept of ", "$<unknown> _accept", WAIT_PIPE},
        {"function read>", "$posix read", WAIT_PIPE},
        {"function waitpid>", "$posix waitpid", WAIT_CHILD},
        {"function fsync>", "$posix fsync", WAIT_DISK},
        {"method wait of PyCapsule", "$<unknown> block_until_ready", WAIT_RESULT},
    };
    bool is_built_in = g_str_has_prefix(name, "<built-in ");

    find_waiting_function(name, event);
    for (size_t i = 0; (is_built_in || *name == '$') && i < G_N_ELEMENTS(waits); i++) {
        if (is_built_in ? g_str_has_prefix(name + strlen("<built-in "), waits[i].torch)
                        : g_str_equal(name, waits[i].jax)) {
            event->is_wait = true;
            event->wait = (uint8_t)waits[i].reason;
        }
    }
}
