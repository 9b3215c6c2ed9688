/* Finds a running job's module by its name, and reads it. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "frameworks/inspector.h"
#include "frameworks/python/facts.h"
#include "frameworks/xla/cxx.h"
#include "frameworks/xla/facts.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/modules/hlo_registry.h"
#include "target/process.h"

struct job_module {
    struct process_memory memory;
    struct xla_view view;
    struct cpython_view python;
    uint32_t module_offset;
    uint64_t address;
    struct xla_facts facts;
    uint64_t began; /* when the search did */
};

static inline struct hlo_module *job_module_read(struct job_module *job,
                                                 struct inspector *inspector, const char *pid,
                                                 const char *wanted, GError **error)
{
    job->memory = process_memory((pid_t)strtol(pid, NULL, 10));

    g_autoptr(Inspection) inspection = inspect(inspector, job->memory.pid, NULL);
    if (!inspection || !xla_facts(&inspection->facts)->jaxlib ||
        !xla_facts(&inspection->facts)->jaxlib->symbols) {
        fail(error, "there is no jaxlib to read");
        return NULL;
    }
    job->view =
        (struct xla_view){&job->memory.memory, xla_facts(&inspection->facts)->jaxlib->symbols,
                          xla_facts(&inspection->facts)->bias};
    job->facts = *xla_facts(&inspection->facts);
    job->python = python_facts(&inspection->facts)->view;
    job->module_offset = xla_facts(&inspection->facts)->jaxlib->layout.executable_module;
    job->began = clock_now();

    g_autoptr(GHashTable) registered = hlo_registry_ids(&job->view);
    g_autoptr(GList) modules = g_hash_table_get_keys(registered);
    char name[CXX_MAX_STRING + 1];
    for (const GList *link = modules; link; link = link->next) {
        job->address = GPOINTER_TO_SIZE(link->data);
        if (hlo_read_module_name(&job->view, job->address, name) && strcmp(name, wanted) == 0)
            return hlo_module_read(&job->view, job->address, HLO_MAX_INSTRUCTIONS, error);
    }
    fail(error, "none of the %u modules is %s", g_hash_table_size(registered), wanted);
    return NULL;
}
