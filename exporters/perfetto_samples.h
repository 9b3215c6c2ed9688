/* The samples of a Perfetto trace. They have a sequence of their own, whose tables are never
 * cleared: frames and call stacks keep the ids that the catalog gave them. */
#pragma once

#include "model/timeline.h"
#include "perfetto_stream.h"

struct perfetto_samples {
    struct perfetto_stream *stream;
    GHashTable *defined; /* frames and paths */
    struct interner libraries;
};

void perfetto_samples_init(struct perfetto_samples *samples, struct perfetto_stream *stream);
void perfetto_samples_destroy(struct perfetto_samples *samples);
void perfetto_samples_add(struct perfetto_samples *samples, const struct sample *sample);
