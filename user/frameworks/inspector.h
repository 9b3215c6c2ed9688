/* Has each framework look at a process, and plans the probes of --probe. It keeps the files that
 * they read, so that processes which share one share the work. Not thread-safe. */
#pragma once

#include "frameworks/inspection.h"

struct inspector;

/* `native_probes` holds struct native_probes and must outlive the inspector. It may be NULL. */
struct inspector *inspector_new(const GPtrArray *native_probes);
void inspector_free(struct inspector *inspector);

/* For --hlo, and --gpu too if `with_cupti`, and --plugin-profiler. Call it before the first
 * inspection. */
void inspector_expect_helper(struct inspector *inspector, bool with_cupti, bool prefers_plugin);

/* Forgets the files that nobody has held since the last call. */
void inspector_sweep(struct inspector *inspector);

/* Fails only if the process cannot be looked into at all. */
struct inspection *inspect(struct inspector *inspector, pid_t pid, GError **error);

typedef struct inspector Inspector;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspector, inspector_free)
