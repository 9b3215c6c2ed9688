/* A made-up PJRT plugin. Each profile is the file that PLUGIN_PROFILE names, and PLUGIN_FAULT can
 * name something that goes wrong. It aborts if it is misused. */
#include <assert.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../user/helper/library/pjrt_abi.h"

int plugin_profilers;
int plugin_starts;

static bool has_client;
static bool is_tracing;
static uint8_t profile[1 << 20];

static bool has_fault(const char *name)
{
    return getenv("PLUGIN_FAULT") && strcmp(getenv("PLUGIN_FAULT"), name) == 0;
}

static void free_error(void *arguments)
{
    free(((struct pjrt_error_arguments *)arguments)->error);
}

static void describe_error(void *data)
{
    struct pjrt_error_arguments *arguments = data;

    arguments->text = arguments->error;
    arguments->text_size = strlen(arguments->text);
}

static void *create(void *arguments)
{
    assert(has_client && plugin_profilers == 0);
    ((struct pjrt_create_arguments *)arguments)->profiler = &plugin_profilers;
    plugin_profilers++;
    return NULL;
}

static void *destroy(void *arguments)
{
    assert(!is_tracing);
    plugin_profilers--;
    return NULL;
}

static void *start(void *arguments)
{
    plugin_starts++;
    is_tracing = !has_fault("start");
    return is_tracing ? NULL : strdup("the tracer is taken");
}

static void *stop(void *arguments)
{
    assert(has_client && is_tracing);
    is_tracing = false;
    return NULL;
}

static void *collect(void *data)
{
    struct pjrt_collect_arguments *arguments = data;
    FILE *file = fopen(getenv("PLUGIN_PROFILE"), "rb");

    assert(!is_tracing && file);
    arguments->bytes = profile;
    arguments->byte_count = fread(profile, 1, sizeof(profile), file);
    fclose(file);
    if (has_fault("size")) /* only its first bytes may be read */
        arguments->byte_count = (size_t)1 << 30;
    return NULL;
}

static void *create_client(void *arguments)
{
    has_client = true;
    return NULL;
}

static void *destroy_client(void *arguments)
{
    assert(plugin_profilers == 0);
    has_client = false;
    return NULL;
}

/* These two lie in memory that is read-only. */
static const struct pjrt_profiler_table profiler = {.size = sizeof(profiler),
                                                    .free_error = free_error,
                                                    .describe_error = describe_error,
                                                    .create = create,
                                                    .destroy = destroy,
                                                    .start = start,
                                                    .stop = stop,
                                                    .collect = collect};
static const struct pjrt_extension extension = {
    .size = sizeof(extension), .type = PJRT_PROFILER_EXTENSION, .profiler = (void *)&profiler};

static struct pjrt_table table = {.size = sizeof(table),
                                  .version = {.minor = PJRT_FIRST_MINOR_VERSION},
                                  .create_client = create_client,
                                  .destroy_client = destroy_client};

const struct pjrt_table *GetPjrtApi(void)
{
    table.extensions = has_fault("extension") ? NULL : &extension;
    return &table;
}

void plugin_set_client(bool exists)
{
    (exists ? table.create_client : table.destroy_client)(NULL);
}
