#include "frameworks/xla/modules/hlo_metadata.h"

#include "frameworks/xla/cxx.h"

#define MAX_MODULE_SIZE 8192
#define MAX_SOURCE_DEPTH 512
#define MAX_FRAMES 1000000

enum field {
    OP_NAME,
    SOURCE_FILE,
    SOURCE_LINE,
    FRAME_ID,
    FILES,
    FUNCTIONS,
    LOCATIONS,
    FRAMES,
    LOCATION_FILE,
    LOCATION_FUNCTION,
    LOCATION_LINE,
    FRAME_LOCATION,
    FRAME_PARENT,
    FIELD_COUNT
};

/* jaxlib 0.6 has a protobuf without parser tables. It will not change, so its offsets are given. */
static const struct {
    enum jaxlib_symbol table;
    unsigned number;
    uint32_t without_table;
} fields[FIELD_COUNT] = {
    [OP_NAME] = {JAXLIB_METADATA_TABLE, 2, 48},
    [SOURCE_FILE] = {JAXLIB_METADATA_TABLE, 3, 56},
    [SOURCE_LINE] = {JAXLIB_METADATA_TABLE, 4, 104},
    [FRAME_ID] = {JAXLIB_METADATA_TABLE, 15, 108},
    [FILES] = {JAXLIB_FRAME_INDEX_TABLE, 1, 16},
    [FUNCTIONS] = {JAXLIB_FRAME_INDEX_TABLE, 2, 40},
    [LOCATIONS] = {JAXLIB_FRAME_INDEX_TABLE, 3, 64},
    [FRAMES] = {JAXLIB_FRAME_INDEX_TABLE, 4, 88},
    [LOCATION_FILE] = {JAXLIB_LOCATION_TABLE, 1, 16},
    [LOCATION_FUNCTION] = {JAXLIB_LOCATION_TABLE, 2, 20},
    [LOCATION_LINE] = {JAXLIB_LOCATION_TABLE, 3, 24},
    [FRAME_LOCATION] = {JAXLIB_FRAME_TABLE, 1, 16},
    [FRAME_PARENT] = {JAXLIB_FRAME_TABLE, 2, 20},
};

struct hlo_metadata_reader {
    const struct xla_view *view;
    GStringChunk *strings;
    uint32_t offsets[FIELD_COUNT];
    uint64_t frame_index; /* the module's StackFrameIndexProto, or 0 */
    GPtrArray *frames;
    GHashTable *by_id;
    char text[CXX_MAX_STRING + 1];
};

static bool list_begins_with(const struct hlo_metadata_reader *reader, uint64_t index,
                             enum field list, enum jaxlib_symbol vtable)
{
    return xla_is_a(reader->view,
                    protobuf_element(reader->view->memory, index + reader->offsets[list], 0),
                    vtable);
}

/* A module's unset members can hold the remains of an index that was destroyed there before. */
static uint64_t find_frame_index(const struct hlo_metadata_reader *reader, uint64_t module)
{
    uint64_t first = 0;

    for (uint64_t at = module; at < module + MAX_MODULE_SIZE; at += 8) {
        if (!xla_is_a(reader->view, at, JAXLIB_FRAME_INDEX_VTABLE))
            continue;
        if (list_begins_with(reader, at, FRAMES, JAXLIB_FRAME_VTABLE) &&
            list_begins_with(reader, at, LOCATIONS, JAXLIB_LOCATION_VTABLE))
            return at;
        first = first ? first : at;
    }
    return first;
}

struct hlo_metadata_reader *hlo_metadata_reader_new(const struct xla_view *view, uint64_t module,
                                                    GStringChunk *strings, GPtrArray *frames,
                                                    GError **error)
{
    g_autoptr(HloMetadataReader) reader = g_new0(struct hlo_metadata_reader, 1);

    reader->view = view;
    reader->strings = strings;
    reader->frames = frames;
    reader->by_id = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        uint64_t table = xla_address(view, fields[i].table);

        reader->offsets[i] = table ? protobuf_field_offset(view->memory, table, fields[i].number)
                                   : fields[i].without_table;
        if (table && !reader->offsets[i] && i != SOURCE_FILE && i != SOURCE_LINE) {
            fail(error, "the layout of its metadata is unknown");
            return NULL;
        }
    }
    reader->frame_index = find_frame_index(reader, module);
    return g_steal_pointer(&reader);
}

void hlo_metadata_reader_free(struct hlo_metadata_reader *reader)
{
    g_hash_table_unref(reader->by_id);
    g_free(reader);
}

static const char *read_text(struct hlo_metadata_reader *reader, uint64_t pointer)
{
    if (!protobuf_read_string(reader->view->memory, xla_has_libcxx(reader->view), pointer,
                              reader->text))
        return NULL;
    return g_string_chunk_insert_const(reader->strings, reader->text);
}

static uint32_t read_number(const struct hlo_metadata_reader *reader, uint64_t message,
                            enum field field)
{
    return reader->offsets[field]
               ? memory_u32(reader->view->memory, message + reader->offsets[field])
               : 0;
}

/* Ids count from 1. */
static uint64_t find_in_index(const struct hlo_metadata_reader *reader, enum field list,
                              uint32_t id)
{
    return protobuf_element(reader->view->memory, reader->frame_index + reader->offsets[list],
                            id - 1);
}

static struct hlo_frame *keep_frame(struct hlo_metadata_reader *reader, struct hlo_frame frame)
{
    if (!frame.function || !frame.file || reader->frames->len == MAX_FRAMES)
        return NULL;
    g_ptr_array_add(reader->frames, g_memdup2(&frame, sizeof(frame)));
    return reader->frames->pdata[reader->frames->len - 1];
}

static struct hlo_frame *read_frame(struct hlo_metadata_reader *reader, uint32_t id,
                                    struct hlo_frame *caller)
{
    uint64_t frame = find_in_index(reader, FRAMES, id);
    uint64_t location =
        find_in_index(reader, LOCATIONS, read_number(reader, frame, FRAME_LOCATION));
    uint32_t function = read_number(reader, location, LOCATION_FUNCTION);
    uint32_t file = read_number(reader, location, LOCATION_FILE);

    if (!xla_is_a(reader->view, frame, JAXLIB_FRAME_VTABLE) ||
        !xla_is_a(reader->view, location, JAXLIB_LOCATION_VTABLE))
        return NULL;
    return keep_frame(
        reader,
        (struct hlo_frame){
            caller, function ? read_text(reader, find_in_index(reader, FUNCTIONS, function)) : "",
            read_text(reader, find_in_index(reader, FILES, file)),
            read_number(reader, location, LOCATION_LINE)});
}

/* Reads the frames that are new, from the outermost in. */
static struct hlo_frame *read_stack(struct hlo_metadata_reader *reader, uint32_t id)
{
    uint32_t missing[MAX_SOURCE_DEPTH];
    struct hlo_frame *frame = NULL;
    size_t count = 0;

    while (id && count < MAX_SOURCE_DEPTH &&
           !(frame = g_hash_table_lookup(reader->by_id, GUINT_TO_POINTER(id)))) {
        missing[count++] = id;
        id = read_number(reader, find_in_index(reader, FRAMES, id), FRAME_PARENT);
    }
    while (count-- > 0 && (frame = read_frame(reader, missing[count], frame)))
        g_hash_table_insert(reader->by_id, GUINT_TO_POINTER(missing[count]), frame);
    return frame;
}

bool hlo_read_origin(struct hlo_metadata_reader *reader, uint64_t metadata,
                     struct hlo_origin *origin)
{
    struct memory *memory = reader->view->memory;
    const uint32_t *offsets = reader->offsets;

    if (!xla_is_a(reader->view, metadata, JAXLIB_METADATA_VTABLE))
        return false;

    const char *file = offsets[SOURCE_FILE]
                           ? read_text(reader, memory_word(memory, metadata + offsets[SOURCE_FILE]))
                           : "";
    uint32_t id = reader->frame_index ? read_number(reader, metadata, FRAME_ID) : 0;
    origin->op_name = read_text(reader, memory_word(memory, metadata + offsets[OP_NAME]));
    if (!origin->op_name || !file)
        return false;

    if (id)
        origin->frame = read_stack(reader, id);
    else if (*file)
        origin->frame = keep_frame(
            reader, (struct hlo_frame){NULL, "", file, read_number(reader, metadata, SOURCE_LINE)});
    return origin->frame || (!id && !*file);
}
