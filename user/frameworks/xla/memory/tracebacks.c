#include "frameworks/xla/memory/tracebacks.h"

#include "frameworks/python/notebook.h"
#include "frameworks/python/python_code.h"

/* The object has its number of entries, and then those, the innermost first. */
#define TRACEBACK_SIZE 16
#define TRACEBACK_ENTRIES 24
#define MAX_DEPTH 1024
#define MAX_FRAMES 100000
#define MAX_CODES 20000
#define MAX_CELLS 4096

struct entry {
    uint64_t code;
    int32_t offset;  /* of its instruction */
    uint32_t caller; /* padding in the job */
};

struct tracebacks {
    const struct classes *classes;
    struct memory_snapshot *snapshot;
    GHashTable *cells;
    GHashTable *codes;  /* by address */
    GHashTable *frames; /* by struct entry */
    size_t last_depth;  /* arrays that follow each other often have one stack */
    struct entry last[MAX_DEPTH];
    uint32_t last_frames[MAX_DEPTH];
};

static guint hash_entry(const void *data)
{
    const struct entry *entry = data;

    return (guint)(entry->code >> 4) * 31 + (guint)entry->offset * 8191 +
           entry->caller * 2654435761U;
}

static gboolean entries_equal(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    return a->code == b->code && a->offset == b->offset && a->caller == b->caller;
}

struct tracebacks *tracebacks_new(const struct classes *classes, struct memory_snapshot *snapshot,
                                  GHashTable *cells)
{
    struct tracebacks *tracebacks = g_new0(struct tracebacks, 1);

    tracebacks->classes = classes;
    tracebacks->snapshot = snapshot;
    tracebacks->cells = cells;
    tracebacks->codes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)python_code_free);
    tracebacks->frames = g_hash_table_new_full(hash_entry, entries_equal, g_free, NULL);
    return tracebacks;
}

void tracebacks_free(struct tracebacks *tracebacks)
{
    g_hash_table_unref(tracebacks->codes);
    g_hash_table_unref(tracebacks->frames);
    g_free(tracebacks);
}

static const struct python_code *find_code(struct tracebacks *tracebacks, uint64_t address)
{
    const struct classes *classes = tracebacks->classes;
    struct python_code *code = g_hash_table_lookup(tracebacks->codes, GSIZE_TO_POINTER(address));

    if (code || !is_python(classes, address, "code") ||
        !(code = python_code_read_held(classes->memory, classes->python, address)))
        return code;
    if (g_hash_table_size(tracebacks->codes) == MAX_CODES)
        g_hash_table_remove_all(tracebacks->codes);
    g_hash_table_insert(tracebacks->codes, GSIZE_TO_POINTER(address), code);
    return code;
}

static const char *name_file(const struct tracebacks *tracebacks, const char *file)
{
    if (notebook_is_cell(file) && !g_hash_table_contains(tracebacks->cells, file) &&
        g_hash_table_size(tracebacks->cells) < MAX_CELLS)
        g_hash_table_insert(
            tracebacks->cells, g_strdup(file),
            notebook_name_cell(tracebacks->classes->memory, tracebacks->classes->python, file));

    const char *cell = g_hash_table_lookup(tracebacks->cells, file);
    return g_string_chunk_insert_const(tracebacks->snapshot->strings, cell ? cell : file);
}

static uint32_t find_frame(struct tracebacks *tracebacks, const struct entry *entry)
{
    struct memory_snapshot *snapshot = tracebacks->snapshot;
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(tracebacks->frames, entry));
    const struct python_code *code =
        known || snapshot->frames->len == MAX_FRAMES ? NULL : find_code(tracebacks, entry->code);

    if (!code)
        return known;

    struct snapshot_frame frame = {g_string_chunk_insert_const(snapshot->strings, code->name),
                                   name_file(tracebacks, code->file),
                                   python_code_line(code, entry->offset), entry->caller};
    g_array_append_val(snapshot->frames, frame);
    g_hash_table_insert(tracebacks->frames, g_memdup2(entry, sizeof(*entry)),
                        GUINT_TO_POINTER(snapshot->frames->len));
    return snapshot->frames->len;
}

uint32_t tracebacks_read(struct tracebacks *tracebacks, uint64_t object)
{
    struct memory *memory = tracebacks->classes->memory;
    uint64_t depth = is_python(tracebacks->classes, object, ".Traceback")
                         ? memory_word(memory, object + TRACEBACK_SIZE)
                         : 0;
    struct entry entries[MAX_DEPTH];
    uint32_t frame = 0;

    if (depth > MAX_DEPTH ||
        !memory->read(memory, object + TRACEBACK_ENTRIES, entries, depth * sizeof(*entries)))
        return 0;
    for (size_t level = 0; level < depth; level++) {
        struct entry *entry = &entries[depth - 1 - level];

        entry->caller = frame;
        if (level >= tracebacks->last_depth || !entries_equal(entry, &tracebacks->last[level])) {
            tracebacks->last[level] = *entry;
            tracebacks->last_frames[level] = find_frame(tracebacks, entry);
            tracebacks->last_depth = level + 1;
        }
        if (!(frame = tracebacks->last_frames[level]))
            return 0;
    }
    return frame;
}
