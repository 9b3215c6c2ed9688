#include "resolve/samples.h"

#include "base/bounded.h"
#include "resolve/wait_places.h"
#include "resolve/wait_reasons.h"

#define MAX_KERNEL_ADDRESSES 100000

struct samples {
    GHashTable *kernel_frames; /* an address to its frame's id */
    GHashTable *labelled;      /* tids */
    struct wait_places *places;
    struct frame_list frames;
};

struct samples *samples_new(void)
{
    struct samples *samples = g_new0(struct samples, 1);

    samples->kernel_frames = g_hash_table_new(NULL, NULL);
    samples->labelled = g_hash_table_new(NULL, NULL);
    samples->places = wait_places_new();
    return samples;
}

void samples_free(struct samples *samples)
{
    g_hash_table_unref(samples->kernel_frames);
    g_hash_table_unref(samples->labelled);
    wait_places_free(samples->places);
    g_free(samples);
}

void samples_forget_thread(struct samples *samples, uint32_t tid)
{
    g_hash_table_remove(samples->labelled, GUINT_TO_POINTER(tid));
    wait_places_forget_thread(samples->places, tid);
}

static void add_kernel_frames(struct samples *samples, const struct job_context *context,
                              const struct stack_event *event)
{
    for (size_t i = 0; i < MIN(event->kernel_depth, MAX_KERNEL_FRAMES); i++) {
        uint64_t address = event->kernel[i] - (i > 0);
        uint32_t id = GPOINTER_TO_UINT(
            g_hash_table_lookup(samples->kernel_frames, GSIZE_TO_POINTER(address)));

        if (!id) {
            g_autofree char *name = loader_name_kernel_address(context->loader, address);

            id = define_frame(context->definitions, FRAME_KERNEL, name, "kernel", 0);
            insert_within(samples->kernel_frames, MAX_KERNEL_ADDRESSES, GSIZE_TO_POINTER(address),
                          GUINT_TO_POINTER(id));
        }
        samples->frames.ids[samples->frames.count++] = id;
    }
}

static struct stack_owner find_owner(const struct job *job, const struct unwound_stack *stack)
{
    struct stack_owner owner = {.role = ROLE_OTHER, .inner = stack->native->depth};

    for (unsigned id = FRAMEWORK_COUNT; id-- > 0;)
        if (frameworks[id]->ops && frameworks[id]->ops->attribute(job->states[id], stack, &owner))
            return owner;
    if (stack->event->python.depth > 0)
        owner.role = ROLE_PYTHON;
    return owner;
}

static void label_thread(struct samples *samples, struct definitions *definitions,
                         const struct event_header *header, const char *name)
{
    if (name && g_hash_table_add(samples->labelled, GUINT_TO_POINTER(header->tid)))
        definitions_write(definitions, &(struct record){RECORD_THREAD_LABEL, header->time,
                                                        .thread = {header->pid, header->tid},
                                                        .strings = &name, .string_count = 1});
}

/* Returns the stack's id, and makes `owner->inner` count its frames and not the native ones. */
static uint32_t define_frames(struct samples *samples, const struct job *job,
                              const struct unwound_stack *stack, struct stack_owner *owner)
{
    struct definitions *definitions = job->context->definitions;

    label_thread(samples, definitions, &stack->event->header, owner->thread_name);
    samples->frames.count = 0;
    add_kernel_frames(samples, job->context, stack->event);
    owner->inner = the_interpreter.list_frames(job->states[FRAMEWORK_INTERPRETER], stack,
                                               owner->inner, &samples->frames);
    return define_stack(definitions, samples->frames.ids, samples->frames.count);
}

void samples_take_wait(struct samples *samples, struct job *job, const struct stack_event *event)
{
    struct unwound_stack stack = job_unwind(job, event, NULL);
    struct stack_owner owner = find_owner(job, &stack);
    uint32_t id = define_frames(samples, job, &stack, &owner);

    struct record record = {.type = RECORD_WAIT,
                            .time = event->header.time,
                            .wait = {.pid = event->header.pid,
                                     .tid = event->header.tid,
                                     .stack = id,
                                     .reason = wait_reason_of(job, &stack, owner.role),
                                     .op = owner.role == ROLE_OP ? owner.op : 0,
                                     .is_snapshot = event->wait.is_snapshot,
                                     .is_executing = owner.is_executing}};

    definitions_write(job->context->definitions, &record);
    if (!event->wait.is_snapshot)
        wait_places_learn(samples->places, event->place, &record, &samples->frames);
}

void samples_take_off_cpu(struct samples *samples, struct definitions *definitions,
                          const struct off_cpu_event *event)
{
    wait_places_write(samples->places, definitions, event);
}

void samples_take(struct samples *samples, struct job *job, const struct stack_event *event)
{
    struct unwound_stack stack = job_unwind(job, event, NULL);
    struct stack_owner owner = find_owner(job, &stack);
    uint32_t id = define_frames(samples, job, &stack, &owner);
    struct record record = {RECORD_SAMPLE, event->header.time,
                            .sample = {.pid = event->header.pid,
                                       .tid = event->header.tid,
                                       .cpu = event->cpu,
                                       .period = event->period_ns,
                                       .stack = id,
                                       .inner = owner.inner,
                                       .role = owner.role,
                                       .op = owner.op,
                                       .broken = !stack.native->complete,
                                       .inferred = owner.is_inferred}};

    the_interpreter.add_to_sample(job, &stack, &record);
    definitions_write(job->context->definitions, &record);
}
