/* A brief recording that is kept in memory, for a command that answers at once. */
#pragma once

#include "model/timeline.h"
#include "record/recorder.h"

/* Records until `run` returns, and replays that into `sinks`. */
struct timeline *glance(const struct recorder_options *options, void (*run)(struct recorder *),
                        struct sink **sinks, GError **error);
