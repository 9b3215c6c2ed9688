#include "xspace_planes.h"

#include "model/program_redaction.h"
#include "wire.h"

Xplane__Stat xspace_stat(struct interner *names, const struct span_arg *arg)
{
    Xplane__Stat stat = XPLANE__STAT__INIT;

    stat.has_metadata_id = true;
    stat.metadata_id = (int64_t)interner_id(names, arg->key);
    switch (arg->type) {
    case ARG_TEXT:
        stat.value_case = XPLANE__STAT__VALUE_STR_VALUE;
        stat.str_value = (char *)arg->text;
        break;
    case ARG_LABEL:
        stat.value_case = XPLANE__STAT__VALUE_REF_VALUE;
        stat.ref_value = interner_id(names, arg->text);
        break;
    case ARG_INT:
        stat.value_case = XPLANE__STAT__VALUE_INT64_VALUE;
        stat.int64_value = arg->integer;
        break;
    case ARG_UINT:
        stat.value_case = XPLANE__STAT__VALUE_UINT64_VALUE;
        stat.uint64_value = arg->natural;
        break;
    case ARG_DOUBLE:
        stat.value_case = XPLANE__STAT__VALUE_DOUBLE_VALUE;
        stat.double_value = arg->real;
    }
    return stat;
}

void xspace_put_names(GByteArray *out, unsigned field, const struct interner *names)
{
    for (size_t i = 0; i < names->texts->len; i++) {
        Xplane__MetadataEntry entry = XPLANE__METADATA_ENTRY__INIT;
        Xplane__Metadata metadata = XPLANE__METADATA__INIT;

        metadata.has_id = true;
        entry.key = metadata.id = (int64_t)i + 1;
        metadata.name = names->texts->pdata[i];
        entry.value = &metadata;
        wire_put_message(out, field, &entry.base);
    }
}

static void put_heading(GByteArray *out, struct interner *names, const char *name, int64_t id,
                        const struct span_arg *args, size_t count)
{
    Xplane__Plane message = XPLANE__PLANE__INIT;
    Xplane__Stat stats[MAX_SPAN_ARGS];
    Xplane__Stat *list[MAX_SPAN_ARGS];

    for (size_t i = 0; i < count; i++) {
        stats[i] = xspace_stat(names, &args[i]);
        list[i] = &stats[i];
    }
    message.has_id = true;
    message.id = id;
    message.name = (char *)name;
    message.stats = list;
    message.n_stats = count;
    wire_put_fields(out, &message.base);
}

void xspace_put_device(GByteArray *out, struct interner *names, const struct gpu_device *device)
{
    g_autofree char *name = g_strdup_printf("/device:GPU:%u", device->number);
    const struct span_arg args[] = {
        {"device_vendor", ARG_TEXT, .text = device->vendor},
        {"gpu_device_name", ARG_TEXT, .text = device->name},
        {"clock_rate", ARG_INT, .natural = device->clock_khz},
        {"core_count", ARG_INT, .natural = device->cores},
        {"memory_bandwidth", ARG_UINT, .natural = device->bandwidth},
        {"memory_size", ARG_UINT, .natural = device->memory},
        {"compute_cap_major", ARG_INT, .natural = device->major},
        {"compute_cap_minor", ARG_INT, .natural = device->minor},
    };

    put_heading(out, names, name, device->number, args, G_N_ELEMENTS(args));
}

/* This plane is an XSpace's only link to the time of day. */
void xspace_put_environment(GByteArray *out, uint64_t unix_begin, uint64_t length)
{
    const struct span_arg times[] = {
        {"profile_start_time", ARG_UINT, .natural = unix_begin},
        {"profile_stop_time", ARG_UINT, .natural = unix_begin + length},
    };
    g_autoptr(GByteArray) fields = g_byte_array_new();
    struct interner names;

    interner_init(&names);
    put_heading(fields, &names, "Task Environment", 0, times, G_N_ELEMENTS(times));
    xspace_put_names(fields, PLANE_STAT_METADATA_FIELD, &names);
    interner_destroy(&names);
    wire_put_header(out, SPACE_PLANE_FIELD, fields->len);
    g_byte_array_append(out, fields->data, fields->len);
}

/* xprof rebuilds each module from these bytes. It can do without the values of constants, but drops
 * a module that lacks any of its structure. */
static void put_program(GByteArray *out, struct interner *names, const struct program *program,
                        const GByteArray *bytes)
{
    g_autofree char *name = g_strdup_printf("%s(%u)", program->name, program->id);
    Xplane__Stat id =
        xspace_stat(names, &(struct span_arg){"program_id", ARG_UINT, .natural = program->id});
    Xplane__Stat proto = XPLANE__STAT__INIT;
    Xplane__Metadata metadata = XPLANE__METADATA__INIT;
    Xplane__MetadataEntry entry = XPLANE__METADATA_ENTRY__INIT;

    proto.has_metadata_id = metadata.has_id = true;
    proto.metadata_id = (int64_t)interner_id(names, "Hlo Proto");
    proto.value_case = XPLANE__STAT__VALUE_BYTES_VALUE;
    proto.bytes_value = (ProtobufCBinaryData){bytes->len, bytes->data};
    entry.key = metadata.id = program->id;
    metadata.name = name;
    metadata.stats = (Xplane__Stat *[]){&proto, &id};
    metadata.n_stats = 2;
    entry.value = &metadata;
    wire_put_message(out, PLANE_EVENT_METADATA_FIELD, &entry.base);
}

void xspace_write_programs(FILE *file, const struct timeline *timeline)
{
    const GPtrArray *programs = timeline->programs->all;
    g_autoptr(GByteArray) header = g_byte_array_new();
    g_autoptr(GByteArray) fields = g_byte_array_new();
    struct interner names;

    if (programs->len == 0)
        return;
    interner_init(&names);
    put_heading(fields, &names, "/host:metadata", 0, NULL, 0);
    for (size_t i = 0; i < programs->len; i++) {
        const struct program *program = programs->pdata[i];
        g_autoptr(GByteArray) bytes =
            timeline->is_redacted ? program_redact(program) : g_byte_array_ref(program->proto);

        if (bytes)
            put_program(fields, &names, program, bytes);
    }
    xspace_put_names(fields, PLANE_STAT_METADATA_FIELD, &names);
    interner_destroy(&names);
    wire_put_header(header, SPACE_PLANE_FIELD, fields->len);
    wire_flush(header, file);
    wire_flush(fields, file);
}
