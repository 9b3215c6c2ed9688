#include "frameworks/torch/ranges.h"

#include "capture/step_claims.h"

static struct record record_of(const struct probe_event *event, enum record_type type)
{
    struct record record = job_span_record(event);

    record.type = type;
    record.span.kind = SPAN_ANNOTATION;
    return record;
}

/* Two optimizers of one class have one name, but are stepped from different places. */
void ranges_enter(const struct torch_process *process, const struct probe_event *event)
{
    struct record record = record_of(event, RECORD_BEGIN);
    g_autofree char *name = g_strndup(event->name, MIN(event->name_size, MAX_NAME_SIZE));

    record.span.step_claim = step_claim_of_range(name);
    record.span.place = (uint32_t)event->object;
    job_write_span(process->job, record, event, NULL);
}

void ranges_exit(const struct torch_process *process, const struct probe_event *event)
{
    job_write_span(process->job, record_of(event, RECORD_END), event, NULL);
}
