/* Splits the first call of a function into tracing, lowering and XLA's own work.
 *
 * JAX annotates its lowering. What a dispatch does before that is tracing, and what it does between
 * there and the compiler is lowering too. */
#include "replay/spans/compilations.h"

#include <string.h>

#include "model/frame_marks.h"
#include "replay/notices.h"

#define MAX_TRACED_NAMES 8

static struct open_span *below(const struct thread *thread, guint depth)
{
    const GPtrArray *stack = thread->work->open;

    return depth < stack->len ? stack->pdata[stack->len - 1 - depth] : NULL;
}

/* The dispatch that the thread is running Python for, if any. */
static struct open_span *find_dispatch(const struct thread *thread, bool outermost)
{
    struct open_span *found = NULL;
    struct open_span *open;

    for (guint depth = 0; (open = below(thread, depth)); depth++) {
        if (open->kind == SPAN_LAUNCH || open->kind == SPAN_EXECUTION)
            break;
        found = open->kind == SPAN_DISPATCH && (outermost || !found) ? open : found;
    }
    return found;
}

static void explain_annotation(struct replay *replay, const struct open_span *dispatch)
{
    GPtrArray *names = replay->timeline->traced_annotations;

    if (!dispatch->traced_annotation || names->len == MAX_TRACED_NAMES ||
        g_ptr_array_find_with_equal_func(names, dispatch->traced_annotation, g_str_equal, NULL))
        return;
    g_ptr_array_add(names, g_strdup(dispatch->traced_annotation));
    replay_notice(replay, dispatch->begin, "traced_annotation annotation function",
                  "the annotation '%s' is inside the jitted function %s, so it ran only while that "
                  "was traced, and says nothing of its executions (use jax.named_scope there)",
                  dispatch->traced_annotation, dispatch->name);
}

static void begin_lowering(struct replay *replay, const struct open_span *open)
{
    const struct open_span *dispatch = below(open->thread, 0);
    struct thread_work *work = open->thread->work;

    work->lowering_begin = open->begin;
    work->lowering_end = 0;
    if (!dispatch || dispatch->kind != SPAN_DISPATCH || dispatch->has_traced)
        return;
    explain_annotation(replay, dispatch);
    below(open->thread, 0)->has_traced = true;

    /* Nothing that began inside the dispatch is open, so this slice nests. */
    struct span tracing = {.kind = SPAN_TRACING,
                           .name = "tracing",
                           .thread = open->thread,
                           .group = GROUP_NONE,
                           .begin = dispatch->begin + 1,
                           .end = open->begin - 1};
    if (tracing.begin < tracing.end)
        EMIT(replay, span, &tracing);
}

void compilations_begin_span(struct replay *replay, const struct open_span *open)
{
    if (open->jax == JAX_LOWERING)
        begin_lowering(replay, open);
    if (open->kind != SPAN_ANNOTATION || open->jax != NOT_JAXS)
        return;

    struct open_span *dispatch = find_dispatch(open->thread, true);
    if (dispatch && !dispatch->traced_annotation)
        dispatch->traced_annotation = g_strdup(open->name);
}

static char **list_arguments(const struct open_span *open)
{
    g_autoptr(GString) all = span_keyword(open, COMPILE_ARGUMENTS) ? g_string_new(NULL) : NULL;

    for (size_t i = 0; all && i < open->keywords->len; i += 2)
        if (strcmp(open->keywords->pdata[i], COMPILE_ARGUMENTS) == 0)
            g_string_append_printf(all, "%s%s", all->len ? " " : "",
                                   (char *)open->keywords->pdata[i + 1]);
    return all ? g_strsplit(all->str, " ", -1) : NULL;
}

void compilations_see_sample(const struct thread *thread, const struct sample *sample)
{
    if (stack_has_mark(sample->stack, MARK_TRACING | MARK_LOWERING) &&
        sample->role != ROLE_COMPILER)
        *(stack_has_mark(sample->stack, MARK_TRACING) ? &thread->work->sampled_tracing_ns
                                                      : &thread->work->sampled_lowering_ns) +=
            sample->period;
}

/* Tracing can compile other functions, whose time is their own. The probes time a call that they
 * saw whole, and the samples any other. */
static void time_phases(const struct open_span *open, struct compilation *compilation)
{
    struct thread_work *work = open->thread->work;
    const struct open_span *dispatch = find_dispatch(open->thread, false);
    struct open_span *outer;

    if (!stack_has_mark(open->callers, MARK_TRACING)) {
        compilation->tracing_ns = work->sampled_tracing_ns;
        compilation->lowering_ns = work->sampled_lowering_ns;
        work->sampled_tracing_ns = work->sampled_lowering_ns = 0;
    }
    if (work->lowering_end && !dispatch) {
        compilation->lowering_ns = work->lowering_end - work->lowering_begin;
    } else if (work->lowering_end && work->lowering_begin > dispatch->begin) {
        compilation->lowering_ns = elapsed(work->lowering_begin, open->begin);
        compilation->tracing_ns =
            elapsed(dispatch->begin + dispatch->compiling_ns, work->lowering_begin);
    }
    work->lowering_end = 0;
    for (guint depth = 0; (outer = below(open->thread, depth)); depth++)
        outer->compiling_ns +=
            compilation->tracing_ns + compilation->lowering_ns + compilation->xla_ns;
}

void compilations_end_span(struct replay *replay, const struct open_span *open,
                           const struct span *span, bool is_unfinished)
{
    if (open->jax == JAX_LOWERING)
        open->thread->work->lowering_end = span->end;
    if (open->kind != SPAN_COMPILE ||
        g_strcmp0(span_keyword(open, COMPILE_CAUSE), CAUSE_LIMIT) == 0)
        return;

    g_auto(GStrv) arguments = list_arguments(open);
    struct compilation compilation = {
        .process = open->thread->process,
        .function = *open->function ? open->function : "(unknown function)",
        .source = open->callers ? open->callers->source : NULL,
        .arguments = arguments,
        .thread = open->thread,
        .cause = span_keyword(open, COMPILE_CAUSE),
        .reason = span_keyword(open, COMPILE_REASON),
        .end = span->end,
        .xla_ns = span->end - span->begin,
        .from_cache = open->key & COMPILE_FROM_CACHE,
        .truncated = is_unfinished,
        .begun_before = open->key & COMPILE_BEGUN_BEFORE,
        .frontend = open->key & COMPILE_BY_TORCH ? FRONTEND_TORCH : FRONTEND_JAX};

    time_phases(open, &compilation);
    if (compilation.begun_before)
        replay_notice(
            replay, span->end, "compilation_begun_before function",
            "the compilation of %s was begun before the recording, so it took longer than is shown",
            compilation.function);
    EMIT(replay, compilation, &compilation);
}
