#include "import/xplane.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/varint.h"
#include "xplane.pb-c.h"

#define MAX_METADATA 500000         /* of each sort, in one plane */
#define MAX_MESSAGE_SIZE (1U << 20) /* of an event, or of metadata other than a module's */
#define ARENA_SIZE (4U << 20)
#define BYTES_BETWEEN_DROPS (16U << 20)
#define MAX_KEYWORDS 24
#define MAX_KEYWORD_SIZE 100

enum {
    SPACE_PLANE = 1,
    PLANE_NAME = 2,
    PLANE_LINE = 3,
    PLANE_EVENT_METADATA = 4,
    PLANE_STAT_METADATA = 5,
    PLANE_STAT = 6,
    LINE_ID = 1,
    LINE_NAME = 2,
    LINE_BEGIN = 3,
    LINE_EVENT = 4,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    METADATA_NAME = 2,
    METADATA_STAT = 5,
    STAT_ID = 1,
    STAT_BYTES = 6,
};

struct field {
    unsigned number;
    uint64_t value;
    struct xbytes bytes;
};

struct stat_name {
    struct xbytes bytes;
    const char *text; /* NULL until it is first used */
    enum xstat stat;  /* STAT_COUNT for any other */
};

struct xplane {
    struct xspace *space;
    struct xbytes bytes;
    const char *name;
    GHashTable *types; /* these two are by id, and NULL until they are first needed */
    GHashTable *stat_names;
    Xplane__Event *event; /* the latest */
    ProtobufCAllocator allocator;
    uint8_t *arena;
    size_t arena_used;
};

static size_t size_of(struct xbytes bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

/* A mapped page counts as the process's memory for as long as it stays mapped. */
static void drop_pages(struct xspace *space, size_t bytes_read)
{
    if (!space->is_mapped || (space->bytes_read += bytes_read) < BYTES_BETWEEN_DROPS)
        return;
    madvise((void *)space->bytes.at, size_of(space->bytes), MADV_DONTNEED);
    space->bytes_read = 0;
}

/* A field that runs past the end of the file is given as far as it goes. */
static bool next_field(struct xspace *space, struct xbytes *rest, struct field *field)
{
    static const uint8_t fixed_sizes[8] = {
        [PROTOBUF_C_WIRE_TYPE_64BIT] = 8, [PROTOBUF_C_WIRE_TYPE_32BIT] = 4};
    uint64_t tag = 0;

    if (rest->at == rest->end)
        return false;

    bool ok = varint_get(&rest->at, rest->end, &tag) && tag >> 3 && tag <= UINT32_MAX;
    bool has_length = (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    *field = (struct field){.number = (unsigned)(tag >> 3)};
    if (ok && !fixed_sizes[tag & 7])
        ok = (has_length || (tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT) &&
             varint_get(&rest->at, rest->end, &field->value);

    uint64_t size = !ok ? 0 : has_length ? field->value : fixed_sizes[tag & 7];
    if (!ok || size > size_of(*rest)) {
        bool is_cut = rest->end == space->bytes.end && (ok || rest->at == rest->end);

        *(is_cut ? &space->process->is_cut : &space->process->is_damaged) = true;
        size = size_of(*rest);
    }
    field->bytes = (struct xbytes){.at = rest->at, .end = rest->at + size};
    rest->at += size;
    drop_pages(space, MIN(size, 64U << 10)); /* the kernel maps that much at a time */
    return ok;
}

static bool find_field(struct xspace *space, struct xbytes *rest, unsigned number,
                       struct field *field)
{
    while (next_field(space, rest, field))
        if (field->number == number)
            return true;
    *field = (struct field){.bytes = *rest};
    return false;
}

static const char *text_of(const struct xspace *space, struct xbytes bytes)
{
    return trace_sized_text(space->trace, (const char *)bytes.at, size_of(bytes));
}

static const char *read_text(struct xspace *space, struct xbytes message, unsigned number)
{
    struct field field;

    find_field(space, &message, number, &field);
    return text_of(space, field.bytes);
}

/* A plane comes first, and begins with its id or its name. */
bool xspace_fits(const uint8_t *start, size_t size)
{
    const uint8_t *end = start + size;
    uint64_t number;

    if (size < 2 || *start++ != (SPACE_PLANE << 3 | 2) || !varint_get(&start, end, &number) ||
        start == end)
        return false;
    if (*start == 1 << 3 && (start++, !varint_get(&start, end, &number)))
        return false;
    return end - start > 2 && start[0] == (PLANE_NAME << 3 | 2) &&
           (start[2] == '/' || g_ascii_isupper(start[2]));
}

const char *xspace_next_text(struct xspace *space, struct xbytes *rest, unsigned *field)
{
    for (struct field next; next_field(space, rest, &next);) {
        *field = next.number;
        if (next.number != SPACE_PLANE)
            return text_of(space, next.bytes);
    }
    return NULL;
}

static void *take_from_arena(void *data, size_t size)
{
    struct xplane *plane = data;
    void *memory = plane->arena + plane->arena_used;

    if (size > ARENA_SIZE - plane->arena_used)
        return NULL;
    plane->arena_used += (size + 15) & ~(size_t)15;
    return memory;
}

static void leave_in_arena(void *data, void *memory)
{
}

/* It lasts until the arena is emptied. */
static void *decode(struct xplane *plane, const ProtobufCMessageDescriptor *type,
                    struct xbytes bytes)
{
    return size_of(bytes) > MAX_MESSAGE_SIZE
               ? NULL
               : protobuf_c_message_unpack(type, &plane->allocator, size_of(bytes), bytes.at);
}

struct xplane *xplane_next(struct xspace *space, struct xbytes *rest)
{
    struct field field;

    if (!find_field(space, rest, SPACE_PLANE, &field))
        return NULL;

    struct xplane *plane = NEW(struct xplane, .space = space, .bytes = field.bytes,
                               .name = read_text(space, field.bytes, PLANE_NAME));
    plane->allocator = (ProtobufCAllocator){
        .alloc = take_from_arena, .free = leave_in_arena, .allocator_data = plane};
    return plane;
}

void xplane_free(struct xplane *plane)
{
    g_clear_pointer(&plane->types, g_hash_table_unref);
    g_clear_pointer(&plane->stat_names, g_hash_table_unref);
    g_free(plane->arena);
    g_free(plane);
}

const char *xplane_name(const struct xplane *plane)
{
    return plane->name;
}

struct xbytes xplane_bytes(const struct xplane *plane)
{
    return plane->bytes;
}

/* Both sorts of struct begin with their bytes. */
static void index_entry(struct xplane *plane, GHashTable *table, size_t size, struct xbytes entry)
{
    struct xbytes value = {0};
    uint64_t key = 0;

    for (struct field field; next_field(plane->space, &entry, &field);) {
        key = field.number == ENTRY_KEY ? field.value : key;
        value = field.number == ENTRY_VALUE ? field.bytes : value;
    }
    if (g_hash_table_size(table) == MAX_METADATA)
        plane->space->trace->is_full = true;
    else if (value.at)
        *(struct xbytes *)value_or_zeros(table, GSIZE_TO_POINTER(key), size) = value;
}

static void prepare(struct xplane *plane)
{
    struct xbytes rest = plane->bytes;

    plane->arena_used = 0;
    if (plane->types)
        return;
    plane->arena = g_malloc(ARENA_SIZE);
    plane->types = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    plane->stat_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (struct field field; next_field(plane->space, &rest, &field);) {
        if (field.number == PLANE_EVENT_METADATA)
            index_entry(plane, plane->types, sizeof(struct xtype), field.bytes);
        else if (field.number == PLANE_STAT_METADATA)
            index_entry(plane, plane->stat_names, sizeof(struct stat_name), field.bytes);
    }
}

static const struct stat_name *find_stat_name(struct xplane *plane, uint64_t id)
{
#define AS_TEXT(name) #name,
    static const char *const names[] = {KNOWN_STATS(AS_TEXT)};
    static const struct stat_name unknown = {.text = "", .stat = STAT_COUNT};
    struct stat_name *name = g_hash_table_lookup(plane->stat_names, GSIZE_TO_POINTER(id));

    if (name && !name->text) {
        name->text = read_text(plane->space, name->bytes, METADATA_NAME);
        while (name->stat < STAT_COUNT && !g_str_equal(names[name->stat], name->text))
            name->stat++;
    }
    return name ? name : &unknown;
}

/* NULL for a number. */
static const char *text_of_stat(struct xplane *plane, const Xplane__Stat *stat)
{
    if (stat->value_case == XPLANE__STAT__VALUE_REF_VALUE)
        return find_stat_name(plane, stat->ref_value)->text;
    return stat->value_case == XPLANE__STAT__VALUE_STR_VALUE ? stat->str_value : NULL;
}

static void take_stat(struct xplane *plane, const Xplane__Stat *stat, struct xstats *stats)
{
    enum xstat which = find_stat_name(plane, (uint64_t)stat->metadata_id)->stat;

    if (which == STAT_COUNT)
        return;

    const char *text = text_of_stat(plane, stat);
    stats->present |= UINT64_C(1) << which;
    stats->texts[which] = text ? text : "";
    stats->numbers[which] = stat->value_case == XPLANE__STAT__VALUE_UINT64_VALUE ||
                                    stat->value_case == XPLANE__STAT__VALUE_INT64_VALUE
                                ? stat->uint64_value
                                : 0;
}

static void read_stats(struct xplane *plane, struct xbytes message, unsigned number,
                       struct xstats *stats)
{
    stats->present = 0;
    for (struct field field; find_field(plane->space, &message, number, &field);) {
        const Xplane__Stat *stat = decode(plane, &xplane__stat__descriptor, field.bytes);

        if (stat)
            take_stat(plane, stat, stats);
    }
}

void xplane_read_stats(struct xplane *plane, struct xstats *stats)
{
    prepare(plane);
    read_stats(plane, plane->bytes, PLANE_STAT, stats);
}

void xtype_read_stats(struct xplane *plane, const struct xtype *type, struct xstats *stats)
{
    read_stats(plane, type->bytes, METADATA_STAT, stats);
}

bool xline_next(struct xplane *plane, struct xbytes *rest, struct xline *line)
{
    struct field field;

    if (!find_field(plane->space, rest, PLANE_LINE, &field))
        return false;
    *line = (struct xline){.name = "", .rest = field.bytes};
    for (struct xbytes head = field.bytes;
         next_field(plane->space, &head, &field) && field.number != LINE_EVENT;) {
        if (field.number == LINE_NAME)
            line->name = text_of(plane->space, field.bytes);
        line->id = field.number == LINE_ID ? field.value : line->id;
        line->begin_ns = field.number == LINE_BEGIN ? field.value : line->begin_ns;
    }
    return true;
}

bool xevent_next(struct xplane *plane, struct xline *line, struct xevent *event)
{
    for (struct field field; find_field(plane->space, &line->rest, LINE_EVENT, &field);) {
        prepare(plane);

        const Xplane__Event *own = plane->event =
            decode(plane, &xplane__event__descriptor, field.bytes);
        event->type =
            own ? g_hash_table_lookup(plane->types, GSIZE_TO_POINTER(own->metadata_id)) : NULL;
        if (!event->type || own->offset_ps < 0 || own->duration_ps < 0) {
            plane->space->process->skipped++;
            continue;
        }
        if (!event->type->name)
            event->type->name = read_text(plane->space, event->type->bytes, METADATA_NAME);
        event->begin_ps = (uint64_t)own->offset_ps;
        event->length_ps = (uint64_t)own->duration_ps;
        event->stats.present = 0;
        for (size_t i = 0; i < own->n_stats; i++)
            take_stat(plane, own->stats[i], &event->stats);
        return true;
    }
    return false;
}

uint32_t xevent_list_keywords(struct xplane *plane, GString *keywords)
{
    uint32_t numbers = 0;

    for (size_t i = 0, count = 0; i < plane->event->n_stats && count < MAX_KEYWORDS; i++) {
        const Xplane__Stat *stat = plane->event->stats[i];
        const char *name = find_stat_name(plane, (uint64_t)stat->metadata_id)->text;
        const char *text = text_of_stat(plane, stat);

        if (*name == '_' || stat->value_case == XPLANE__STAT__VALUE_BYTES_VALUE)
            continue;
        g_string_append_printf(keywords, "%.*s%c", MAX_KEYWORD_SIZE, name, '\0');
        if (text)
            g_string_append_printf(keywords, "%.*s", MAX_KEYWORD_SIZE, text);
        else if (stat->value_case == XPLANE__STAT__VALUE_DOUBLE_VALUE)
            g_string_append_printf(keywords, "%g", stat->double_value);
        else if (stat->value_case == XPLANE__STAT__VALUE_UINT64_VALUE)
            g_string_append_printf(keywords, "%" PRIu64, stat->uint64_value);
        else
            g_string_append_printf(keywords, "%" PRId64, stat->int64_value);
        g_string_append_c(keywords, '\0');
        numbers |= (uint32_t)!text << count++;
    }
    return numbers;
}

/* A module can be large, so it is not decoded into a copy. */
void xplane_visit_modules(struct xplane *plane,
                          void (*visit)(struct xspace *space, const char *name,
                                        struct xbytes proto))
{
    struct xspace *space = plane->space;
    struct field entry, metadata, stat, id, proto;

    prepare(plane);
    for (struct xbytes rest = plane->bytes;
         find_field(space, &rest, PLANE_EVENT_METADATA, &entry);) {
        find_field(space, &entry.bytes, ENTRY_VALUE, &metadata);

        const char *name = read_text(space, metadata.bytes, METADATA_NAME);
        while (find_field(space, &metadata.bytes, METADATA_STAT, &stat))
            if (find_field(space, &stat.bytes, STAT_ID, &id) &&
                g_str_equal(find_stat_name(plane, id.value)->text, "Hlo Proto") &&
                find_field(space, &stat.bytes, STAT_BYTES, &proto))
                visit(space, name, proto.bytes);
    }
}
