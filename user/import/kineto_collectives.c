#include "import/kineto_collectives.h"

#include <string.h>

#include "import/kineto_args.h"

#define RANGE_PREFIX "nccl:"
#define MAX_DIMENSIONS 16

/* PyTorch has several names for each, such as "_allgather_base" and "all_gather". */
static const char *name_as_nccl(struct trace *trace, const char *name)
{
    static const char *const names[] = {"AllReduce", "AllGather", "AlltoAll", "ReduceScatter",
                                        "Broadcast", "Reduce",    "Send",     "Recv"};
    g_autoptr(GString) plain = g_string_new(name);

    g_string_replace(plain, "_", "", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_ascii_strncasecmp(plain->str, names[i], strlen(names[i])) == 0)
            return names[i];
    return trace_text(trace, name);
}

/* By PyTorch's name for the type, or by C++'s. 0 if it is not known. */
static uint64_t size_of(const char *type)
{
    static const struct {
        const char *part;
        uint64_t size;
    } types[] = {{"complex", 0}, {"float8", 1}, {"float16", 2}, {"half", 2},
                 {"short", 2},   {"double", 8}, {"long", 8},    {"float", 4},
                 {"int", 4},     {"char", 1},   {"byte", 1},    {"bool", 1}};
    g_autofree char *lower = g_ascii_strdown(type, -1);

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (strstr(lower, types[i].part))
            return types[i].size;
    return 0;
}

struct trace_collective kineto_collective_of_kernel(struct trace *trace, json_object *args)
{
    const char *name = kineto_text(args, "Collective name");
    uint64_t count =
        MAX(kineto_number(args, "In msg nelems"), kineto_number(args, "Out msg nelems"));

    if (!*name)
        return (struct trace_collective){0};
    return (struct trace_collective){
        .name = name_as_nccl(trace, name),
        .group = trace_text(trace, kineto_text(args, "Process Group Name")),
        .bytes = count * size_of(kineto_text(args, "dtype")),
        .number = json_object_object_get(args, "Seq") ? kineto_number(args, "Seq") + 1 : 0,
        .ranks = kineto_number(args, "Group size")};
}

static json_object *first_of(json_object *args, const char *key)
{
    json_object *list = json_object_object_get(args, key);

    return json_object_is_type(list, json_type_array) ? json_object_array_get_idx(list, 0) : NULL;
}

/* A range has only the input, which for a gather is not the larger buffer. */
struct trace_collective kineto_collective_of_range(struct trace *trace, const char *name,
                                                   json_object *args)
{
    if (!g_str_has_prefix(name, RANGE_PREFIX))
        return (struct trace_collective){0};

    json_object *shape = first_of(args, "Input Dims");
    json_object *type = first_of(args, "Input type");
    struct trace_collective collective = {.name = name_as_nccl(trace, name + strlen(RANGE_PREFIX)),
                                          .group = ""};
    if (!json_object_is_type(shape, json_type_array) ||
        !json_object_is_type(type, json_type_string) || strstr(collective.name, "ather"))
        return collective;
    collective.bytes = size_of(json_object_get_string(type));
    for (size_t i = 0; i < MIN(json_object_array_length(shape), MAX_DIMENSIONS); i++)
        collective.bytes *= json_object_get_uint64(json_object_array_get_idx(shape, i));
    return collective;
}
