#include "import/kineto.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "import/json_stream.h"
#include "import/kineto_args.h"
#include "import/kineto_collectives.h"
#include "import/python_names.h"

#define BACKWARD_PREFIX "autograd::engine::evaluate_function: "
#define MODULE_PREFIX "nn.Module: "
#define COMPILE_NAME "_compile.compile_inner"
#define STEP_NAME "ProfilerStep"

struct reader {
    struct json_stream stream;
    struct trace *trace;
    struct trace_process *process;
    GString *room;
    const char *vendor;
    json_object *devices;
    uint64_t foreign_events;
};

/* The file has microseconds, with more digits than a double holds. 0 if it is no time. */
static uint64_t read_time(json_object *value)
{
    const char *text =
        json_object_is_type(value, json_type_double) ? json_object_get_string(value) : NULL;
    long double ns = 1000 * (text ? strtold(text, NULL) : json_object_get_int64(value));

    return ns > 0 && ns < INT64_MAX ? (uint64_t)llroundl(ns) : 0;
}

static bool is_python_call(struct reader *reader, const char *name, json_object *args,
                           struct trace_event *event)
{
    const char *address = *name == '<' ? strstr(name, " at 0x") : NULL;

    event->kind = g_str_has_prefix(name, MODULE_PREFIX) ? EVENT_MODULE : EVENT_PYTHON;
    if (address) { /* which would make each object's methods differ */
        g_string_printf(reader->room, "%.*s>", (int)(address - name), name);
        event->name = reader->room->str;
    } else if (event->kind == EVENT_MODULE) {
        event->name = name + strlen(MODULE_PREFIX);
    }
    python_names_find_wait(name, event);
    if (g_str_has_prefix(name, "<built-in method run_backward "))
        event->kind = EVENT_RUNTIME;
    event->thread->has_python = event->thread->runs_python = true;
    event->process->has_lines = true;
    return true;
}

static bool is_range(struct reader *reader, const char *name, json_object *args,
                     struct trace_event *event)
{
    guint64 number;

    event->kind = EVENT_RANGE;
    if (g_str_has_prefix(name, STEP_NAME "#") &&
        g_ascii_string_to_unsigned(name + strlen(STEP_NAME "#"), 10, 0, INT64_MAX, &number, NULL)) {
        event->name = STEP_NAME;
        event->key = number;
        event->has_key = event->thread->runs_python = true;
    } else if (g_str_has_prefix(name, COMPILE_NAME)) {
        event->kind = EVENT_COMPILE;
    } else if (strstr(name, "_data: ") &&
               strstr(name, "compile_id=")) { /* only a note on a phase of that */
        return false;
    } else if (g_str_equal(name, "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__")) {
        event->is_wait = true;
        event->wait = WAIT_PIPE;
    }
    return true;
}

/* Steps and compiles are ranges in some versions of PyTorch, and ops in others. */
static bool is_op(struct reader *reader, const char *name, json_object *args,
                  struct trace_event *event)
{
    json_object *number = json_object_object_get(args, "Sequence number");

    if (g_str_has_prefix(name, STEP_NAME "#") || g_str_has_prefix(name, COMPILE_NAME))
        return is_range(reader, name, args, event);
    if (g_str_equal(name, "record_param_comms")) /* only a note on the collective around it */
        return false;
    if (g_str_equal(name, "dynamo") || g_str_equal(name, "entire_frame_compile"))
        return false; /* these only wrap a compile */
    event->kind = g_str_has_prefix(name, BACKWARD_PREFIX) ? EVENT_BACKWARD : EVENT_EAGER_OP;
    if (event->kind == EVENT_BACKWARD)
        event->name += strlen(BACKWARD_PREFIX);
    event->key = number ? (uint64_t)json_object_get_int64(number) + 1 : 0;
    event->bytes = kineto_number(args, "flops");
    if (kineto_list_shapes(args, reader->room)) {
        event->detail = trace_text(reader->trace, reader->room->str);
        event->process->has_shapes = true;
    }
    return true;
}

static bool is_call(struct reader *reader, const char *name, json_object *args,
                    struct trace_event *event)
{
    event->kind = EVENT_CALL;
    event->key = kineto_number(args, "correlation");
    event->is_wait = g_str_has_suffix(name, "Synchronize");
    event->wait = WAIT_RESULT;
    if (g_str_has_prefix(name, "hip"))
        reader->vendor = "AMD";
    return event->is_wait || strstr(name, "Launch") || strstr(name, "Mem") ||
           strstr(name, "Malloc") || strstr(name, "Free") || !strchr("ch", *name);
}

static bool is_work(struct reader *reader, const char *name, json_object *args,
                    struct trace_event *event)
{
    event->kind = EVENT_WORK;
    event->device = trace_device(reader->trace, event->process, kineto_number(args, "device"));
    event->stream = (uint32_t)kineto_number(args, "stream");
    event->key = kineto_number(args, "correlation");
    event->bytes = kineto_number(args, "bytes");
    event->name = kineto_describe_work(event->work_kind, name, args, reader->room);
    event->detail = trace_text(reader->trace, reader->room->str);
    return true;
}

/* The capitalised ones are from before PyTorch 1.12. */
static const struct category {
    const char *name;
    bool (*fill)(struct reader *reader, const char *name, json_object *args,
                 struct trace_event *event);
    enum gpu_work_kind work_kind;
} categories[] = {
    {.name = "python_function", .fill = is_python_call},
    {.name = "cpu_op", .fill = is_op},
    {.name = "cuda_runtime", .fill = is_call},
    {.name = "kernel", .fill = is_work, .work_kind = GPU_KERNEL},
    {.name = "cuda_driver", .fill = is_call},
    {.name = "user_annotation", .fill = is_range},
    {.name = "gpu_memcpy", .fill = is_work, .work_kind = GPU_COPY},
    {.name = "gpu_memset", .fill = is_work, .work_kind = GPU_MEMSET},
    {.name = "xpu_runtime", .fill = is_call},
    {.name = "Operator", .fill = is_op},
    {.name = "Runtime", .fill = is_call},
    {.name = "Kernel", .fill = is_work, .work_kind = GPU_KERNEL},
    {.name = "Memcpy", .fill = is_work, .work_kind = GPU_COPY},
    {.name = "Memset", .fill = is_work, .work_kind = GPU_MEMSET},
};

static struct trace_thread *find_thread(const struct reader *reader, json_object *json)
{
    struct trace_process *process = reader->process;
    uint64_t tid = kineto_number(json, "tid");

    if (!process->pid)
        process->pid = (uint32_t)kineto_number(json, "pid");

    struct trace_thread *thread = trace_thread(reader->trace, process, tid);
    if (thread && tid == process->pid)
        thread->runs_python = true;
    return thread;
}

static void add_event(const struct reader *reader, struct trace_event event, json_object *args)
{
    struct trace_collective collective = {0};

    if (event.kind == EVENT_WORK)
        collective = kineto_collective_of_kernel(reader->trace, args);
    trace_add(reader->trace, &event, &collective, collective.name ? sizeof(collective) : 0);
    if (event.kind != EVENT_RANGE)
        return;
    collective = kineto_collective_of_range(reader->trace, event.name, args);
    event.kind = EVENT_COLLECTIVE;
    if (collective.name)
        trace_add(reader->trace, &event, &collective, sizeof(collective));
}

static void take_span(struct reader *reader, json_object *json)
{
    const char *kind = kineto_text(json, "cat");
    const struct category *category = categories;

    while (category < categories + G_N_ELEMENTS(categories) && !g_str_equal(category->name, kind))
        category++;
    if (category == categories + G_N_ELEMENTS(categories)) {
        reader->foreign_events++;
        return;
    }

    uint64_t begin = read_time(json_object_object_get(json, "ts"));
    struct trace_event event = {.begin = begin,
                                .end = begin + read_time(json_object_object_get(json, "dur")),
                                .process = reader->process,
                                .thread = category->work_kind ? NULL : find_thread(reader, json),
                                .name = kineto_text(json, "name"),
                                .work_kind = (uint8_t)category->work_kind};
    if (!begin || (!event.thread && !category->work_kind)) {
        reader->process->skipped++;
    } else if (category->fill(reader, event.name, json_object_object_get(json, "args"), &event)) {
        event.name = trace_text(reader->trace, event.name);
        add_event(reader, event, json_object_object_get(json, "args"));
    }
}

/* "thread 4242 (pt_autograd_0)" */
static void take_thread_name(struct reader *reader, json_object *json)
{
    const char *name = kineto_text(json_object_object_get(json, "args"), "name");
    const char *own = g_str_has_prefix(name, "thread ") ? strchr(name, '(') : NULL;
    struct trace_thread *thread =
        own ? trace_thread(reader->trace, reader->process, kineto_number(json, "tid")) : NULL;

    if (thread)
        thread->name = trace_sized_text(reader->trace, own + 1, strcspn(own + 1, ")"));
}

/* For a CPU, the totals leave out what was allocated before the trace. */
static void take_allocation(struct reader *reader, json_object *json)
{
    json_object *args = json_object_object_get(json, "args");
    uint64_t time = read_time(json_object_object_get(json, "ts"));

    if (!time || !kineto_number(args, "Device Type") || !kineto_number(args, "Total Reserved"))
        return;
    g_string_printf(reader->room, "cuda:%" PRIu64, kineto_number(args, "Device Id"));
    trace_add(reader->trace,
              &(struct trace_event){.begin = time,
                                    .end = time,
                                    .process = reader->process,
                                    .name = trace_text(reader->trace, reader->room->str),
                                    .key = kineto_number(args, "Total Reserved"),
                                    .bytes = kineto_number(args, "Total Allocated"),
                                    .kind = EVENT_ALLOCATOR},
              NULL, 0);
}

static void take_event(struct json_stream *stream, json_object *json)
{
    struct reader *reader = (struct reader *)stream;
    const char *phase = kineto_text(json, "ph");

    if (*phase == 'X')
        take_span(reader, json);
    else if (*phase == 'M' && g_str_equal(kineto_text(json, "name"), "thread_name"))
        take_thread_name(reader, json);
    else if (*phase == 'i' && g_str_equal(kineto_text(json, "name"), "[memory]"))
        take_allocation(reader, json);
}

static void take_member(struct json_stream *stream, const char *key, json_object *value)
{
    struct reader *reader = (struct reader *)stream;
    struct trace_process *process = reader->process;

    if (g_str_equal(key, "baseTimeNanoseconds")) {
        process->epoch = json_object_get_uint64(value);
    } else if (g_str_equal(key, "host_name") && json_object_is_type(value, json_type_string)) {
        process->host = trace_text(reader->trace, json_object_get_string(value));
    } else if (g_str_equal(key, "distributedInfo") && kineto_number(value, "world_size") > 1) {
        process->rank = (uint32_t)kineto_number(value, "rank");
        process->ranks = (uint32_t)kineto_number(value, "world_size");
    } else if (g_str_equal(key, "deviceProperties") && !reader->devices &&
               json_object_is_type(value, json_type_array)) {
        reader->devices = json_object_get(value);
    }
}

/* On ROCm, work is numbered among all of a machine's agents, so there the first GPU stands in. */
static void describe_device(const struct reader *reader, struct trace_device *device)
{
    size_t count = reader->devices ? json_object_array_length(reader->devices) : 0;
    json_object *properties = count ? json_object_array_get_idx(reader->devices, 0) : NULL;
    struct record *record = &device->record;

    for (size_t i = 0; i < MIN(count, 1024); i++)
        if (kineto_number(json_object_array_get_idx(reader->devices, i), "id") ==
            record->device.ordinal)
            properties = json_object_array_get_idx(reader->devices, i);
    device->name = trace_text(reader->trace, kineto_text(properties, "name"));
    device->vendor = reader->vendor;
    record->device.memory = kineto_number(properties, "totalGlobalMem");
    record->device.cores = kineto_number(properties, "numSms");
    record->device.major = kineto_number(properties, "computeMajor");
    record->device.minor = kineto_number(properties, "computeMinor");
}

bool kineto_read(struct trace *trace, struct trace_process *process, gzFile file, GError **error)
{
    g_autoptr(GString) room = g_string_new(NULL);
    struct reader reader = {.stream = {.take_member = take_member, .take_event = take_event},
                            .trace = trace,
                            .process = process,
                            .room = room,
                            .vendor = ""};

    process->source = IMPORTED_FROM_TORCH;
    json_stream_read(&reader.stream, file);
    EACH_VALUE (struct trace_device, device, process->devices)
        describe_device(&reader, device);
    json_object_put(reader.devices);
    process->is_cut = reader.stream.is_cut;
    process->is_damaged = reader.stream.faults;
    if (process->end)
        return true;
    if (reader.foreign_events > 1) /* Kineto's own span is in every trace */
        return fail(error,
                    "%s is a Chrome trace, but not torch.profiler's (for jax.profiler, give the "
                    ".xplane.pb beside it)",
                    process->file);
    return reader.stream.has_events || process->is_cut ||
           fail(error, "%s is JSON, but no trace: it has no traceEvents", process->file);
}
