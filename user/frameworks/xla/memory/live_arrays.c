#include "frameworks/xla/memory/live_arrays.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "frameworks/xla/compiles/avals.h"
#include "frameworks/xla/cxx.h"
#include "frameworks/xla/memory/tracebacks.h"
#include "frameworks/xla/modules/hlo_shape.h"

#define MAX_RANK 16 /* for a shape's text */
#define MAX_DIMENSION (INT64_C(1) << 40)
#define MAX_BYTES 0x1p50

/* Past these, shapes are no longer told apart, and then stacks. */
#define MAX_GROUPS_WITH_SHAPES 2048
#define MAX_GROUPS 8192

#define ARRAYS_PER_LOOK 2048 /* at the deadline */
#define MOST_MISSES 3U
#define MAX_CANDIDATES 4096 /* the arrays from which the layout is learnt */
#define MAX_SPACE_SIZE 64
#define MAX_DEVICE_SIZE 64
#define MAX_DESCRIPTION_SIZE 192
#define MAX_SPACES 1024
#define MAX_BUFFERS 8000000
#define LARGEST_ELEMENT 16
#define DOUBTED_BYTES 0x1p30

struct group_key {
    uint64_t space;
    uint64_t dtype; /* 0 for various shapes */
    uint32_t frame;
    uint32_t rank;
    int64_t dimensions[MAX_RANK];
};

struct reading {
    struct array_source *source;
    const struct array_layout *layout;
    const struct classes *classes;
    struct memory *memory;
    struct memory_snapshot *snapshot;
    struct tracebacks *tracebacks;
    GHashTable *groups;  /* a key to its index in the snapshot, plus 1 */
    GHashTable *holders; /* a buffer to the group that has its bytes */
    GHashTable *devices; /* a memory space to its device's name */
    uint64_t visits;
    uint64_t arrays;
    uint64_t arrays_with_lines;
};

static guint hash_key(const void *data)
{
    const struct group_key *key = data;
    uint64_t hash = (key->space * 31 + key->dtype) * 31 + key->frame;

    for (uint32_t i = 0; i < key->rank; i++)
        hash = hash * 1000003 + (uint64_t)key->dimensions[i];
    return (guint)(hash ^ hash >> 32);
}

static gboolean keys_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct group_key)) == 0;
}

static struct snapshot_arrays *group_at(const struct reading *reading, guint number)
{
    return &g_array_index(reading->snapshot->arrays, struct snapshot_arrays, number - 1);
}

/* What str() of the device gives: "cuda:0", "cpu:1" or "TFRT_CPU_1". */
static bool read_device_name(struct memory *memory, uint64_t description, char *name)
{
    for (uint64_t at = description; description && at < description + MAX_DESCRIPTION_SIZE; at += 8)
        for (int libcxx = 0; libcxx <= 1; libcxx++)
            if (cxx_read_string(memory, libcxx, at, name) &&
                g_regex_match_simple("^([a-z]{2,8}:|TFRT_CPU_)[0-9]{1,9}$", name,
                                     G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
                return true;
    return false;
}

static const char *name_device(const struct reading *reading, uint64_t space)
{
    const char *known = g_hash_table_lookup(reading->devices, GSIZE_TO_POINTER(space));

    if (known || !space || g_hash_table_size(reading->devices) == MAX_SPACES)
        return known ? known : "";

    uint64_t device = find_cxx_member(reading->classes, space, MAX_SPACE_SIZE, "Device");
    uint64_t description =
        find_cxx_member(reading->classes, device, MAX_DEVICE_SIZE, "Description");
    char name[CXX_MAX_STRING + sizeof(" host")];

    for (uint32_t at = 8; device && !description && at < MAX_DEVICE_SIZE; at += 8)
        description = is_cxx(reading->classes, device + at, "Description") ? device + at : 0;
    if (!read_device_name(reading->memory, description, name))
        *name = '\0';
    if (reading->layout->inner)
        reading->source->plugin_device = device;
    if (reading->layout->inner && *name && is_cxx(reading->classes, space, "HostMemory"))
        g_strlcat(name, " host", sizeof(name));
    known = g_string_chunk_insert_const(reading->snapshot->strings, name);
    g_hash_table_insert(reading->devices, GSIZE_TO_POINTER(space), (char *)known);
    return known;
}

/* JAX's names differ from XLA's for these two. */
static char *name_dtype(const struct reading *reading, uint64_t dtype)
{
    char *name = avals_read_dtype(reading->memory, reading->classes->python, dtype);

    if (*name == 'i')
        *name = 's';
    if (!g_str_has_prefix(name, "bool"))
        return name;
    g_free(name);
    return g_strdup("pred");
}

static const char *name_shape(const struct reading *reading, const struct group_key *key)
{
    if (!key->dtype)
        return VARIOUS_SHAPES;

    g_autofree char *dtype = name_dtype(reading, key->dtype);
    g_autoptr(GString) text = g_string_append_c(g_string_new(dtype), '[');
    for (uint32_t i = 0; i < key->rank; i++)
        g_string_append_printf(text, "%s%" PRId64, i ? "," : "", key->dimensions[i]);
    return g_string_chunk_insert_const(reading->snapshot->strings,
                                       g_string_append_c(text, ']')->str);
}

/* Returns its index, plus 1. */
static guint find_group(const struct reading *reading, struct group_key key)
{
    GArray *groups = reading->snapshot->arrays;
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(reading->groups, &key));

    if (!number && groups->len >= MAX_GROUPS_WITH_SHAPES) {
        key = (struct group_key){groups->len < MAX_GROUPS + MAX_SPACES ? key.space : 0,
                                 .frame = key.frame};
        if (groups->len >= MAX_GROUPS && !g_hash_table_contains(reading->groups, &key))
            key.frame = 0;
        number = GPOINTER_TO_UINT(g_hash_table_lookup(reading->groups, &key));
    }
    if (number)
        return number;

    struct snapshot_arrays group = {key.frame, name_shape(reading, &key),
                                    name_device(reading, key.space)};
    g_array_append_val(groups, group);
    g_hash_table_insert(reading->groups, g_memdup2(&key, sizeof(key)),
                        GUINT_TO_POINTER(groups->len));
    return groups->len;
}

static uint32_t read_frame(const struct reading *reading, uint64_t storage, uint64_t array)
{
    const struct array_layout *layout = reading->layout;
    struct memory *memory = reading->memory;

    if (layout->traceback) {
        uint64_t context = memory_word(memory, array + layout->context);

        return is_cxx(reading->classes, context, "PyUserContext")
                   ? tracebacks_read(reading->tracebacks,
                                     memory_word(memory, context + layout->traceback))
                   : 0;
    }
    return layout->own_traceback &&
                   (uint8_t)memory_word(memory, storage + layout->own_traceback + 8) == 1
               ? tracebacks_read(reading->tracebacks,
                                 memory_word(memory, storage + layout->own_traceback))
               : 0;
}

static struct group_key read_shape(const struct reading *reading, uint64_t storage)
{
    uint64_t members[3] = {0}; /* the dtype, and the begin and end of a std::vector */
    struct group_key key = {0};

    if (reading->layout->dtype)
        reading->memory->read(reading->memory, storage + reading->layout->dtype, members,
                              sizeof(members));

    uint64_t size = members[2] - members[1];
    if (size > sizeof(key.dimensions) || size % 8 ||
        (size && !reading->memory->read(reading->memory, members[1], key.dimensions, size)))
        return (struct group_key){0};
    key.dtype = members[0];
    key.rank = (uint32_t)(size / 8);
    return key;
}

static bool can_hold(const struct group_key *shape, double bytes)
{
    double elements = 1;

    for (uint32_t i = 0; i < shape->rank; i++)
        elements *= (double)shape->dimensions[i];
    return !shape->dtype || bytes <= elements * LARGEST_ELEMENT;
}

/* The shapes of an array that has just been freed, and of its buffers, can be any numbers. So they
 * must agree. A large or unchecked one is believed only if the array is still there afterwards, and
 * a second look finds the same shape. */
static bool is_credible(const struct reading *reading, uint64_t storage, double bytes)
{
    struct group_key before = read_shape(reading, storage);
    bool is_believed = can_hold(&before, bytes);

    if (is_believed && (bytes >= DOUBTED_BYTES || !before.dtype)) {
        memory_cache_clear(reading->memory);

        struct group_key after = read_shape(reading, storage);
        is_believed = array_is_alive(reading->classes, reading->layout, storage) &&
                      keys_equal(&before, &after);
    }
    reading->snapshot->is_torn |= !is_believed;
    return is_believed;
}

/* For a back end whose buffers are not understood. The name of a dtype has its number of bits. */
static void add_by_shape(const struct reading *reading, uint64_t storage, struct group_key key)
{
    struct snapshot_arrays *group = group_at(reading, find_group(reading, key));
    const char *digits = strpbrk(group->shape, G_CSET_DIGITS "[");
    double bytes = digits && *digits != '[' ? (double)g_ascii_strtoull(digits, NULL, 10) / 8 : 1;

    for (uint32_t i = 0; i < key.rank; i++)
        bytes *= (double)CLAMP(key.dimensions[i], 0, MAX_DIMENSION);
    if (!is_credible(reading, storage, bytes))
        return;
    group->count++;
    group->bytes += (uint64_t)MIN(ceil(bytes), MAX_BYTES);
    reading->source->lacks_buffers = true;
}

/* Arrays can share a buffer. The walk meets the oldest of them last, and that one keeps the bytes.
 */
static void add_buffer(const struct reading *reading, uint64_t storage, uint64_t buffer,
                       guint group)
{
    const struct array_layout *layout = reading->layout;
    uint64_t address = layout->shape_is_shared
                           ? memory_word(reading->memory, buffer + layout->shape)
                           : buffer + layout->shape;
    guint earlier =
        GPOINTER_TO_UINT(g_hash_table_lookup(reading->holders, GSIZE_TO_POINTER(buffer)));
    struct hlo_shape shape;

    reading->snapshot->is_torn |= !hlo_shape_read(reading->memory, address, NULL, &shape);

    uint64_t bytes = is_credible(reading, storage, shape.bytes)
                         ? (uint64_t)MIN(ceil(shape.bytes), MAX_BYTES)
                         : 0;
    if (earlier)
        group_at(reading, earlier)->bytes -= MIN(bytes, group_at(reading, earlier)->bytes);
    group_at(reading, group)->bytes += bytes;
    if (g_hash_table_size(reading->holders) < MAX_BUFFERS)
        g_hash_table_insert(reading->holders, GSIZE_TO_POINTER(buffer), GUINT_TO_POINTER(group));
}

static void add_array(struct reading *reading, uint64_t storage)
{
    const struct array_layout *layout = reading->layout;
    struct memory *memory = reading->memory;
    uint64_t array = layout->ifrt ? memory_word(memory, storage + layout->ifrt) : 0;
    uint64_t count = 0;

    if (!array) /* it has been deleted */
        return;

    struct group_key key = read_shape(reading, storage);
    bool is_known = is_cxx(reading->classes, array, "ifrt9PjRtArray");
    uint64_t first = is_known && layout->buffers
                         ? array_list_buffers(memory, array + layout->buffers, &count)
                         : 0;

    key.frame = is_known ? read_frame(reading, storage, array) : 0;
    reading->arrays++;
    reading->arrays_with_lines += key.frame != 0;
    if (!layout->shape)
        add_by_shape(reading, storage, key);
    reading->snapshot->is_torn |= !is_known && !is_cxx(reading->classes, array, "Array");
    for (uint64_t i = 0; layout->shape && first && i < count; i++) {
        uint64_t buffer = array_inner_buffer(memory, layout, memory_word(memory, first + 16 * i));

        key.space = memory_word(memory, buffer + layout->space);
        reading->snapshot->is_torn |= !is_cxx(reading->classes, key.space, "MemorySpace");
        if (!is_cxx(reading->classes, key.space, "MemorySpace") ||
            !memory_word(memory, buffer + layout->space + 8))
            return;

        guint group = find_group(reading, key);
        group_at(reading, group)->count += i == 0;
        add_buffer(reading, storage, buffer, group);
    }
}

static bool visit_array(void *context, uint64_t storage)
{
    struct reading *reading = context;
    struct memory_snapshot *snapshot = reading->snapshot;

    add_array(reading, storage);
    snapshot->is_put_off = ++reading->visits % ARRAYS_PER_LOOK == 0 && snapshot->deadline &&
                           clock_read(CLOCK_THREAD_CPUTIME_ID) > snapshot->deadline;
    return !snapshot->is_put_off;
}

static bool add_candidate(void *candidates, uint64_t storage)
{
    return g_array_append_val(candidates, storage)->len < MAX_CANDIDATES;
}

/* A member is missed if the arrays that should show it were being made or freed just then, so it
 * takes a few misses in a row to go on without it. Without `ifrt`, all would pass for deleted. */
static bool learn_layout(struct array_source *source, const struct classes *classes,
                         uint64_t client)
{
    struct array_layout *layout = &source->layout;
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(uint64_t));

    if (!array_layout_find_list(classes, client, layout) ||
        array_list_walk(classes, layout, client, add_candidate, candidates) == WALK_FAILED)
        return false;
    array_layout_find_members(classes, candidates, layout);

    bool lacks_member =
        candidates->len && !(layout->shape && (layout->traceback || layout->own_traceback));
    source->misses = lacks_member ? MIN(source->misses, MOST_MISSES) + 1 : 0;
    return !lacks_member || (layout->ifrt && source->misses > MOST_MISSES);
}

enum walk_result live_arrays_read(struct array_source *source, const struct classes *classes,
                                  uint64_t client, GHashTable *cells,
                                  struct memory_snapshot *snapshot)
{
    g_autoptr(GHashTable) groups = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
    g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) devices = g_hash_table_new(NULL, NULL);
    struct reading reading = {
        source,           &source->layout,    classes,           classes->memory, snapshot,
        .groups = groups, .holders = holders, .devices = devices};

    memory_cache_clear(classes->memory);
    if (!source->layout.is_settled && !learn_layout(source, classes, client))
        return WALK_FAILED;
    source->lacks_buffers = false;
    reading.tracebacks = tracebacks_new(classes, snapshot, cells);

    enum walk_result result =
        array_list_walk(classes, &source->layout, client, visit_array, &reading);
    tracebacks_free(reading.tracebacks);
    source->lacks_lines = 2 * reading.arrays_with_lines < reading.arrays;
    return result;
}
