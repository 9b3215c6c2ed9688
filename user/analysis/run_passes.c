#include "analysis/run_passes.h"

#include "import/import.h"

static struct sink *sink_at(struct sink *sink, const struct process *process, uint64_t time)
{
    const struct cutter *cutter = (struct cutter *)sink;
    const struct run_loop *loop = cutter->loop;
    double index = ((double)time - (double)loop->begin) / loop->length;

    return process->index == loop->process && index >= 0 && index < (double)loop->count
               ? &cutter->tallies[(size_t)index]->sink
               : NULL;
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    if ((sink = sink_at(sink, sample->thread->process, sample->time)))
        sink->sample(sink, sample);
}

static void on_span(struct sink *sink, const struct span *span)
{
    if (span->kind == SPAN_EXECUTION && (sink = sink_at(sink, span->thread->process, span->begin)))
        sink->span(sink, span);
}

static void on_gpu_work(struct sink *sink, const struct gpu_work *work)
{
    if ((sink = sink_at(sink, work->process, work->begin)))
        sink->gpu_work(sink, work);
}

static void *replay_pass(void *data)
{
    struct pass *pass = data;
    struct cutter *cutter = &pass->cutter;

    cutter->sink = (struct sink){.sample = on_sample, .span = on_span, .gpu_work = on_gpu_work};
    for (size_t i = 0; cutter->loop && i < cutter->loop->count; i++)
        cutter->tallies[i] = tally_new();
    pass->whole = tally_new();
    pass->reader = import_open(pass->path, &pass->error);
    if (pass->reader)
        pass->timeline = timeline_replay(
            pass->reader, &(struct replay_options){.step = pass->step},
            (struct sink *[]){&pass->whole->sink, cutter->loop ? &cutter->sink : NULL, NULL},
            &pass->error);
    return NULL;
}

static void clear_pass(struct pass *pass)
{
    for (size_t i = 0; pass->cutter.loop && i < pass->cutter.loop->count; i++)
        tally_free(pass->cutter.tallies[i]);
    g_clear_pointer(&pass->timeline, timeline_free);
    g_clear_pointer(&pass->whole, tally_free);
    g_clear_pointer(&pass->reader, capture_reader_close);
    g_clear_error(&pass->error);
}

bool visit_runs(char *const *paths, size_t count, const char *step,
                const struct run_loop *const *loops, pass_visitor *visit, void *context,
                GError **error)
{
    bool is_fine = true;

    for (size_t first = 0; is_fine && first < count; first += 2) {
        size_t together = MIN(count - first, 2);
        struct pass passes[2] = {0};

        for (size_t i = 0; i < together; i++)
            passes[i] = (struct pass){.path = paths[first + i],
                                      .step = step,
                                      .cutter.loop = loops ? loops[first + i] : NULL};

        GThread *other = together == 2 ? g_thread_new("replay", replay_pass, &passes[1]) : NULL;
        replay_pass(&passes[0]);
        if (other)
            g_thread_join(other);
        for (size_t i = 0; i < together; i++) {
            if (is_fine && !passes[i].timeline)
                g_propagate_error(error, g_steal_pointer(&passes[i].error));
            is_fine = is_fine && passes[i].timeline && visit(context, first + i, &passes[i], error);
            clear_pass(&passes[i]);
        }
    }
    return is_fine;
}
