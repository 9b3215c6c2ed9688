/* Draws a process's ops, and above them their modules, scopes and source lines.
 *
 * Ops that run at the same time go on different lanes, and each lane has its own tracks. Where ops
 * are not probed, a sample stands for the time since the one before it. */
#include "replay/op_tracks.h"

#include <string.h>

#include "model/scope_names.h"

#define MAX_LANES 256
#define MAX_OPEN_MODULES 64

/* Neighbours in one scope share a slice unless there is this long between them. */
#define MAX_PAUSE_NS 1000000
#define MAX_MISSED_SAMPLES 2 /* in a module, where its executions are not probed */

enum rank {
    MODULES = 1,
    CONTROL_FLOW,
    SCOPES,
    OPS,
    SOURCES,
    TRACKS_PER_LANE
};

struct run_of_samples {
    const void *what; /* NULL if none is open */
    uint64_t begin;
    uint64_t end;
    bool estimated;
};

struct lane {
    uint64_t end;
    const struct op *last;
    struct run_of_samples op;
    struct run_of_samples source;
    struct run_of_samples scopes[MAX_SCOPE_DEPTH]; /* by depth, below the module */
};

struct op_tracks {
    struct replay *replay;
    const struct process *process;
    const struct gpu_device *device;
    GPtrArray *lanes;
    GArray *modules; /* open stretches of root scopes */
    GArray *module_lane_ends;
    GArray *control_lane_ends;
};

struct op_tracks *op_tracks_new(struct replay *replay, const struct process *process,
                                const struct gpu_device *device)
{
    return NEW(struct op_tracks, .replay = replay, .process = process, .device = device,
               .lanes = g_ptr_array_new_with_free_func(g_free),
               .modules = g_array_new(false, false, sizeof(struct run_of_samples)),
               .module_lane_ends = g_array_new(false, true, sizeof(uint64_t)),
               .control_lane_ends = g_array_new(false, true, sizeof(uint64_t)));
}

static struct op_tracks *cpu_tracks(struct replay *replay, struct process *process)
{
    if (!process->work->op_tracks)
        process->work->op_tracks = op_tracks_new(replay, process, NULL);
    return process->work->op_tracks;
}

/* `mark` has its track, category and text, and `args` room for one more. */
static void draw(struct op_tracks *tracks, struct mark mark, uint32_t lane,
                 const struct run_of_samples *stretch, struct span_arg *args)
{
    char track[64];
    char on_gpu[64];

    if (lane > 0) {
        g_snprintf(track, sizeof(track), "%s %u", mark.track, lane + 1);
        mark.track = track;
    }
    if (tracks->device) {
        g_snprintf(on_gpu, sizeof(on_gpu), "GPU %u %s", tracks->device->number, mark.track);
        mark.track = on_gpu;
        mark.on_gpu = true;
    }
    if (stretch->estimated || mark.on_gpu)
        mark.series = NULL;
    if (stretch->estimated)
        args[mark.arg_count++] = (struct span_arg){"estimated", ARG_INT, .integer = 1};
    mark.rank += lane * TRACKS_PER_LANE;
    mark.process = tracks->process;
    mark.begin = stretch->begin;
    mark.end = stretch->end;
    mark.args = args;
    if (mark.begin < mark.end)
        EMIT(tracks->replay, mark, &mark);
}

size_t op_describe(const struct op *op, bool is_known, struct span_arg *args)
{
    const struct source *source = op->sources->len ? op->sources->pdata[0] : NULL;
    const char *labels[][2] = {{"hlo_module", op->module},
                               {"hlo_op", op->name},
                               {"tf_op", op->tf_op},
                               {"source", source ? source->name : NULL},
                               {"shared_scopes", op->scope_list},
                               {"shared_sources", op->source_list}};
    size_t count = 0;

    for (size_t i = 0; i < (is_known ? G_N_ELEMENTS(labels) : 1); i++)
        if (labels[i][1])
            args[count++] = (struct span_arg){labels[i][0], ARG_LABEL, .text = labels[i][1]};
    if (op->program)
        args[count++] = (struct span_arg){"program_id", ARG_UINT, .natural = op->program->id};
    return count;
}

static void draw_op(struct op_tracks *tracks, uint32_t lane, const struct run_of_samples *stretch,
                    bool truncated)
{
    const struct op *op = stretch->what;
    struct span_arg args[MAX_OP_ARGS + 2];
    struct mark mark = {.track = op->is_control_flow ? "XLA Control Flow" : "XLA Ops",
                        .rank = op->is_control_flow ? CONTROL_FLOW : OPS,
                        .category = "op",
                        .text = op->name,
                        .arg_count = op_describe(op, true, args),
                        .series = truncated ? NULL : op};

    if (truncated)
        args[mark.arg_count++] = (struct span_arg){"truncated", ARG_INT, .integer = 1};
    draw(tracks, mark, lane, stretch, args);
}

static struct lane *lane_at(struct op_tracks *tracks, uint32_t index)
{
    return tracks->lanes->pdata[index];
}

static void close_op(struct op_tracks *tracks, uint32_t index)
{
    struct run_of_samples *stretch = &lane_at(tracks, index)->op;

    if (stretch->what)
        draw_op(tracks, index, stretch, false);
    stretch->what = NULL;
}

static void close_source(struct op_tracks *tracks, uint32_t index)
{
    struct run_of_samples *stretch = &lane_at(tracks, index)->source;
    const struct source *source = g_steal_pointer(&stretch->what);

    if (source)
        draw(tracks,
             (struct mark){.track = "Source code",
                           .rank = SOURCES,
                           .category = "source",
                           .text = source->name,
                           .arg_count = 1,
                           .series = source},
             index, stretch, (struct span_arg[2]){{"file", ARG_LABEL, .text = source->file}});
}

/* Viewers nest by time alone, so each level lies a nanosecond inside the one above. */
static void close_scopes(struct op_tracks *tracks, uint32_t index, size_t from)
{
    struct run_of_samples *scopes = lane_at(tracks, index)->scopes;

    for (size_t depth = from; depth < MAX_SCOPE_DEPTH && scopes[depth].what; depth++) {
        const struct stack *scope = g_steal_pointer(&scopes[depth].what);

        scopes[depth].begin += depth;
        scopes[depth].end -= MIN(depth, scopes[depth].end);
        draw(tracks,
             (struct mark){.track = "Framework Name Scope",
                           .rank = SCOPES,
                           .category = "scope",
                           .text = scope->frame->label,
                           .series = scope},
             index, &scopes[depth], (struct span_arg[1]){0});
    }
}

static void close_module(struct op_tracks *tracks, guint position)
{
    struct run_of_samples stretch = g_array_index(tracks->modules, struct run_of_samples, position);
    const struct stack *root = stretch.what;

    g_array_remove_index(tracks->modules, position);
    draw(tracks,
         (struct mark){.track = "XLA Modules",
                       .rank = MODULES,
                       .category = "module",
                       .text = root->frame->name,
                       .arg_count = 1},
         take_lane(tracks->module_lane_ends, stretch.begin + 1, stretch.end), &stretch,
         (struct span_arg[2]){{"hlo_module", ARG_LABEL, .text = root->frame->file}});
}

/* Lengthens `stretch` if `next` goes on with it. */
static bool extend(struct run_of_samples *stretch, const struct run_of_samples *next)
{
    uint64_t pause = next->estimated ? (next->end - next->begin) / 2 : MAX_PAUSE_NS;

    if (stretch->what != next->what || stretch->estimated != next->estimated ||
        next->begin > stretch->end + pause)
        return false;
    stretch->begin = MIN(stretch->begin, next->begin);
    stretch->end = MAX(stretch->end, next->end);
    return true;
}

static void add_to_module(struct op_tracks *tracks, struct run_of_samples next, bool is_eager)
{
    GArray *modules = tracks->modules;
    guint position = 0;

    while (position < modules->len &&
           g_array_index(modules, struct run_of_samples, position).what != next.what)
        position++;

    struct run_of_samples *open =
        position < modules->len ? &g_array_index(modules, struct run_of_samples, position) : NULL;
    bool has_ends = !is_eager && !tracks->device && /* its execution's end will close it */
                    tracks->process->work->windows[GROUP_LAUNCH].state == WINDOW_ON;
    uint64_t pause = next.estimated ? MAX_MISSED_SAMPLES * (next.end - next.begin) : MAX_PAUSE_NS;

    if (open && (has_ends || next.begin <= open->end + pause)) {
        open->end = MAX(open->end, next.end);
        open->begin = next.estimated ? open->begin : MIN(open->begin, next.begin);
        open->estimated |= next.estimated;
        return;
    }
    if (position < modules->len || modules->len == MAX_OPEN_MODULES)
        close_module(tracks, position % modules->len);

    /* A sample reaches back one period, which may be into the execution before its own. */
    GArray *ends = tracks->module_lane_ends;
    if (next.estimated && ends->len)
        next.begin = CLAMP(g_array_index(ends, uint64_t, 0), next.begin, next.end - 1);
    g_array_append_val(modules, next);
}

static void add_to_lane(struct op_tracks *tracks, uint32_t index, const struct op *op,
                        struct run_of_samples next)
{
    struct lane *lane = lane_at(tracks, index);
    const struct stack *path[MAX_SCOPE_DEPTH];
    size_t count = op->scope->depth - 1;
    size_t kept = 0;

    lane->end = next.end;
    lane->last = op;
    next.what = op->sources->len ? op->sources->pdata[0] : NULL;
    if (!next.what || !extend(&lane->source, &next)) {
        close_source(tracks, index);
        lane->source = next;
    }

    const struct stack *scope = op->scope;
    for (size_t depth = count; depth > 0; scope = scope->parent)
        path[--depth] = scope;
    for (; kept < count; kept++) {
        next.what = path[kept];
        if (!extend(&lane->scopes[kept], &next))
            break;
    }
    close_scopes(tracks, index, kept);
    for (; kept < count; kept++) {
        next.what = path[kept];
        lane->scopes[kept] = next;
    }
    next.what = op->root;
    add_to_module(tracks, next, op->eager);
}

/* The first lane that is free from `begin` on, or MAX_LANES. */
static uint32_t find_lane(struct op_tracks *tracks, uint64_t begin)
{
    GPtrArray *lanes = tracks->lanes;
    uint32_t index = 0;

    while (index < lanes->len && lane_at(tracks, index)->end > begin)
        index++;
    if (index == lanes->len && index < MAX_LANES)
        g_ptr_array_add(lanes, g_new0(struct lane, 1));
    tracks->replay->undrawn_ops += index == MAX_LANES;
    return index;
}

void op_tracks_add_run(struct replay *replay, struct process *process, const struct op_run *run)
{
    if (!replay->draws)
        return;

    struct op_tracks *tracks = cpu_tracks(replay, process);
    struct run_of_samples stretch = {run->op, run->begin, MAX(run->end, run->begin + 1), false};

    if (run->op->is_control_flow) {
        draw_op(tracks, take_lane(tracks->control_lane_ends, stretch.begin, stretch.end), &stretch,
                run->truncated);
        return;
    }

    uint32_t index = find_lane(tracks, run->begin);
    if (index == MAX_LANES)
        return;
    close_op(tracks, index);
    draw_op(tracks, index, &stretch, run->truncated);
    add_to_lane(tracks, index, run->op, stretch);
}

void op_tracks_add_sample(struct replay *replay, struct thread *thread, const struct sample *sample)
{
    const struct window *window = &thread->process->work->windows[GROUP_OP];
    uint64_t earliest = MAX(MAX(window->since, replay->timeline->begin), thread->work->sampled_at);
    struct run_of_samples stretch = {
        sample->op, MAX(sample->time - MIN(sample->period, sample->time), earliest), sample->time,
        true};
    uint32_t index = thread->work->op_lane;

    thread->work->sampled_at = sample->time;
    if (!sample->op || sample->inferred || sample->op->is_control_flow ||
        window->state == WINDOW_ON || stretch.begin >= stretch.end)
        return;

    struct op_tracks *tracks = cpu_tracks(replay, thread->process);
    if (index >= tracks->lanes->len || lane_at(tracks, index)->end > stretch.begin)
        index = thread->work->op_lane = find_lane(tracks, stretch.begin);
    if (index == MAX_LANES)
        return;
    replay->estimated_ops++;
    if (!extend(&lane_at(tracks, index)->op, &stretch)) {
        close_op(tracks, index);
        lane_at(tracks, index)->op = stretch;
    }
    add_to_lane(tracks, index, sample->op, stretch);
}

/* The stream's own track shows the work, so only what lies above an op is drawn here. */
void op_tracks_add_gpu_work(struct op_tracks *tracks, const struct gpu_work *work)
{
    uint32_t index = find_lane(tracks, work->begin);

    if (index < MAX_LANES)
        add_to_lane(tracks, index, work->op,
                    (struct run_of_samples){work->op, work->begin, work->end, false});
}

void op_tracks_close(struct op_tracks *tracks, const char *module)
{
    for (uint32_t i = 0; tracks && i < tracks->lanes->len; i++) {
        struct lane *lane = lane_at(tracks, i);

        if (lane->last && (!module || strcmp(lane->last->module, module) == 0)) {
            close_op(tracks, i);
            close_source(tracks, i);
            close_scopes(tracks, i, 0);
            lane->last = NULL;
        }
    }
    for (guint i = tracks ? tracks->modules->len : 0; i-- > 0;) {
        const struct stack *root = g_array_index(tracks->modules, struct run_of_samples, i).what;

        if (!module || strcmp(root->frame->file, module) == 0)
            close_module(tracks, i);
    }
}

void op_tracks_free(struct op_tracks *tracks)
{
    if (!tracks)
        return;
    g_ptr_array_unref(tracks->lanes);
    g_array_unref(tracks->modules);
    g_array_unref(tracks->module_lane_ends);
    g_array_unref(tracks->control_lane_ends);
    g_free(tracks);
}
