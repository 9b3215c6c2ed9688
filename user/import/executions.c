#include "import/executions.h"

#include <string.h>

#include "import/device_work.h"

#define RECENT_LAUNCHES 256
#define MAX_DEVICES 64

struct launch {
    struct trace_event event;
    const char *function;
    uint64_t devices; /* a bit for each on which it has executed */
};

struct executions {
    struct launch recent[RECENT_LAUNCHES];
    uint64_t launches;
    uint32_t unlaunched;
    uint32_t devices[MAX_DEVICES];
    unsigned device_count;
    uint64_t done[MAX_DEVICES]; /* how many launches each device has gone past */
};

struct executions *executions_new(void)
{
    return g_new0(struct executions, 1);
}

void executions_free(struct executions *executions)
{
    g_free(executions);
}

uint64_t executions_launch(struct executions *executions, const struct trace_event *launch,
                           const char *function)
{
    executions->recent[executions->launches % RECENT_LAUNCHES] =
        (struct launch){.event = *launch, .function = function};
    return ++executions->launches;
}

/* "jit__lambda" is the module of "<lambda>". */
static bool is_module_of(const char *module, const char *function)
{
    module += strcspn(module, "_");
    for (;; module++, function++) {
        while (*module && !g_ascii_isalnum(*module))
            module++;
        while (*function && !g_ascii_isalnum(*function))
            function++;
        if (!*module || *module != *function)
            return *module == *function;
    }
}

static bool fits(const struct launch *launch, const struct trace_event *execution)
{
    const struct trace_event *own = &launch->event;

    if (own->has_key && execution->has_key)
        return own->key == execution->key;
    if (execution->thread) /* it queues work for a GPU, inside its launch */
        return own->end >= execution->end;
    if (own->detail && *own->detail)
        return own->detail == execution->name;
    return !*launch->function || is_module_of(execution->name, launch->function);
}

static unsigned number_device(struct executions *executions, uint32_t device)
{
    unsigned index = 0;

    while (index < executions->device_count && executions->devices[index] != device)
        index++;
    if (index == MAX_DEVICES)
        return device % MAX_DEVICES;
    executions->devices[index] = device;
    executions->device_count = MAX(executions->device_count, index + 1);
    return index;
}

uint64_t executions_begin(struct executions *executions, struct converter *converter,
                          const struct trace_event *execution)
{
    unsigned device = number_device(executions, execution->stream);
    uint64_t *first = &executions->done[device];

    *first = MAX(*first, elapsed(RECENT_LAUNCHES, executions->launches));
    while (*first < executions->launches &&
           executions->recent[*first % RECENT_LAUNCHES].devices >> device & 1)
        ++*first;
    for (uint64_t number = *first; number < executions->launches; number++) {
        struct launch *launch = &executions->recent[number % RECENT_LAUNCHES];
        struct trace_event call = launch->event;

        if (launch->devices >> device & 1 || !fits(launch, execution))
            continue;
        launch->devices |= UINT64_C(1) << device;
        call.key = execution->bytes;
        if (call.key)
            device_work_note_call(converter, &call, NULL);
        return number + 1;
    }
    return UINT32_MAX - executions->unlaunched++;
}
