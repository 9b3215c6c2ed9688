#include "import/device_work.h"

#include <inttypes.h>
#include <string.h>

#define CALL_SLOTS (1U << 17) /* correlation ids count up, so the low bits will do */
#define MAX_NESTING 64
#define ANONYMOUS "(anonymous namespace)::"

struct call {
    const struct trace_thread *thread; /* NULL if the slot is empty */
    uint64_t key;
    uint64_t begin;
    uint64_t end;
    const char *name;
    struct eager_op op;
    uint32_t correlation; /* in the capture; 0 until it has been written */
    bool has_op;
    struct trace_collective collective; /* with no name if it is for none */
};

/* Work that others may lie inside. */
struct open_work {
    struct trace_event event; /* its `begin` moves on as pieces of it are written */
    bool has_pieces;
};

static struct call *slot_of(struct converter *converter, const struct trace_event *event)
{
    if (!converter->calls)
        converter->calls = g_new0(struct call, CALL_SLOTS);
    return &converter->calls[(event->process->pid * UINT64_C(40503) + event->key) % CALL_SLOTS];
}

void device_work_note_call(struct converter *converter, const struct trace_event *call,
                           const struct eager_op *op)
{
    *slot_of(converter, call) = (struct call){.thread = call->thread,
                                              .key = call->key,
                                              .begin = call->begin,
                                              .end = call->end,
                                              .name = call->name,
                                              .op = op ? *op : (struct eager_op){.name = NULL},
                                              .has_op = op};
    if (call->begin < call->thread->collective_end)
        slot_of(converter, call)->collective = call->thread->collective;
}

static struct trace_collective collective_of(const struct sorted_event *next)
{
    struct trace_collective collective = {0};

    if (next->extra_size == sizeof(collective))
        memcpy(&collective, next->extra, sizeof(collective));
    return collective;
}

/* Ranks make the same collectives in each step, so its place in one tells it from the others. */
void device_work_note_collective(const struct sorted_event *next)
{
    struct trace_process *process = next->event.process;
    struct trace_thread *thread = next->event.thread;

    thread->collective = collective_of(next);
    thread->collective.number = process->step ? process->step << 16 | process->collectives++ : 0;
    thread->collective_end = next->event.end;
}

/* What its kernel says comes first. */
static void write_collective(struct converter *converter, const struct sorted_event *work)
{
    const struct call *call = slot_of(converter, &work->event);
    struct trace_collective own = collective_of(work);

    if (!call->thread || call->thread->process != work->event.process ||
        call->key != work->event.key || call->correlation || !(own.name || call->collective.name) ||
        work->event.work_kind != GPU_KERNEL)
        return;
    own = own.name ? own : call->collective;
    converter_write(
        converter,
        (struct record){.type = RECORD_COLLECTIVE_CALL,
                        .time = call->begin,
                        .collective = {.pid = work->event.process->pid,
                                       .tid = call->thread->tid,
                                       .bytes = own.bytes,
                                       .number = own.number ? own.number : call->collective.number,
                                       .ranks = own.ranks},
                        STRINGS(own.name, own.group)});
}

static void write_device(const struct converter *converter, const struct trace_event *work)
{
    struct trace_device *device = work->device;
    g_autofree char *id =
        g_strdup_printf("%u:%" PRIu64, work->process->pid, device->record.device.ordinal);
    g_autofree char *plain = g_strconcat(device->vendor, *device->vendor ? " " : "", "GPU", NULL);
    const char *strings[] = {*device->name ? device->name : plain, id, device->vendor};
    struct record record = device->record;

    record.time = work->begin;
    record.device.pid = work->process->pid;
    record.strings = strings;
    record.string_count = G_N_ELEMENTS(strings);
    converter_write(converter, record);
    device->is_written = true;
}

/* Only its work says which device a call is for, so it is written with the first of that. Where
 * the device's clock is ahead, it is moved to before that work. */
static const struct call *write_call(struct converter *converter, const struct trace_event *work)
{
    struct call *call = slot_of(converter, work);

    if (!call->thread || call->thread->process != work->process || call->key != work->key)
        return NULL;
    if (call->correlation)
        return call;
    call->correlation = ++converter->calls_written;
    converter_write(
        converter,
        (struct record){.type = RECORD_GPU_CALL,
                        .time = call->end - elapsed(work->begin - 1, call->begin),
                        .call = {.pid = work->process->pid,
                                 .tid = call->thread->tid,
                                 .duration = call->end - call->begin,
                                 .frame = converter_frame(converter, FRAME_GPU, call->name, ""),
                                 .correlation = call->correlation,
                                 .device = work->device->record.device.ordinal}});
    return call;
}

/* "void at::add_kernel<4>(int)" is at::add_kernel. */
static const char *shorten(struct trace *trace, const char *kernel)
{
    kernel += g_str_has_prefix(kernel, "void ") ? strlen("void ") : 0;
    kernel += g_str_has_prefix(kernel, ANONYMOUS) ? strlen(ANONYMOUS) : 0;
    return trace_sized_text(trace, kernel, strcspn(kernel, "<("));
}

/* Work that Python launches by itself, as a Triton kernel or a graph is, is an op of its own. */
static uint32_t find_op(struct converter *converter, const struct trace_event *work,
                        const struct call *call)
{
    if (work->op)
        return converter_xla_op(converter, work->process, work->op);
    if (!call || !call->has_op)
        return 0;

    struct eager_op op = call->op;
    if (!op.name)
        op.name = strstr(call->name, "Graph") ? call->name : shorten(converter->trace, work->name);
    return converter_eager_op(converter, work->process, &op);
}

/* One run of an eager op may make several calls, and each of those may queue several kernels. */
static enum work_place find_place(struct converter *converter, const struct call *call)
{
    if (!call || !call->has_op)
        return WORK_ANYWHERE;

    uint64_t run = (call->op.name ? call->op.begin : call->begin) + call->thread->tid;
    uint64_t *seen = &converter->seen_runs[run % G_N_ELEMENTS(converter->seen_runs)];
    bool is_first = *seen != run;

    *seen = run;
    return is_first ? WORK_FIRST : WORK_LATER;
}

static void write_work(struct converter *converter, const struct trace_event *work, uint64_t end,
                       bool is_resumed)
{
    if (!work->device->is_written)
        write_device(converter, work);

    const struct call *call = write_call(converter, work);
    converter_write(
        converter,
        (struct record){
            .type = RECORD_GPU_WORK,
            .time = end,
            .work = {.pid = work->process->pid,
                     .device = work->device->record.device.ordinal,
                     .stream = work->stream,
                     .duration = end - work->begin,
                     .frame = converter_frame(converter, FRAME_GPU, work->name, work->detail),
                     .correlation = call ? call->correlation : 0,
                     .kind = work->work_kind,
                     .bytes = work->bytes,
                     .op = find_op(converter, work, call),
                     .place = is_resumed ? WORK_RESUMED : find_place(converter, call)}});
}

/* Writes the time up to `time`, each part as the innermost op's, so that none counts twice. */
static void write_until(struct converter *converter, GArray *open, uint64_t time)
{
    for (uint64_t done = 0; open->len > 0; g_array_set_size(open, open->len - 1)) {
        struct open_work *top = &g_array_index(open, struct open_work, open->len - 1);
        uint64_t end = MIN(top->event.end, time);

        top->event.begin = MAX(top->event.begin, done);
        if (end > top->event.begin) {
            write_work(converter, &top->event, end, top->has_pieces);
            top->has_pieces = true;
            top->event.begin = end;
        }
        if (top->event.end > time)
            return;
        done = top->event.begin;
    }
}

void device_work_take(struct converter *converter, const struct sorted_event *next)
{
    const struct trace_event *work = &next->event;
    struct trace_device *device = work->device;

    write_collective(converter, next);
    if (device->nests && !device->open)
        device->open = g_array_new(false, false, sizeof(struct open_work));
    if (device->nests)
        write_until(converter, device->open, work->begin);
    if (device->nests && work->op && work->op->is_control_flow && device->open->len < MAX_NESTING) {
        g_array_append_vals(device->open, &(struct open_work){.event = *work}, 1);
        return;
    }
    write_work(converter, work, work->end, false);
    for (guint i = 0; device->nests && i < device->open->len; i++)
        g_array_index(device->open, struct open_work, i).event.begin = work->end;
}

void device_work_take_hlo(const struct converter *converter, const struct sorted_event *piece,
                          uint64_t time)
{
    const struct trace_event *event = &piece->event;
    g_autofree char *text = g_base64_encode((const guchar *)piece->extra, piece->extra_size);

    converter_write(converter, (struct record){.type = RECORD_HLO,
                                               .time = time,
                                               .hlo = {.pid = event->process->pid,
                                                       .on_gpu = event->process->hlo == HLO_OF_GPU,
                                                       .offset = event->key,
                                                       .total = event->bytes},
                                               STRINGS(text)});
}

void device_work_finish(struct converter *converter, const struct trace_process *process)
{
    EACH_VALUE (const struct trace_device, device, process->devices)
        if (device->open)
            write_until(converter, device->open, UINT64_MAX);
}
