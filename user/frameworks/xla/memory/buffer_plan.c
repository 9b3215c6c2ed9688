#include "frameworks/xla/memory/buffer_plan.h"

#include "frameworks/xla/cxx.h"

#define MAX_EXECUTABLE_SIZE 1024
#define MAX_WORDS (4U << 20)
#define SHORTEST_ALLOCATION 10 /* words */
#define LONGEST_ALLOCATION 32
#define MAX_BYTES (UINT64_C(1) << 56)
#define MAX_COLORS 8
#define MAX_PEAK_VALUES 65536
#define DETAILS_VECTOR 24 /* in the assignment */
#define VALUE_POSITIONS 24

enum flag {
    THREAD_LOCAL = 1,
    TUPLE = 2,
    PARAMETER = 4,
    ALIASED = 8,
    LIVE_OUT = 16,
    CONSTANT = 32,
    NOT_FLAGS = 64,
};

/* An allocation begins with its index and its size. Its flags are six bits of one byte, which is at
 * one of these offsets; or, for 0, six bools. */
static const uint32_t flag_offsets[] = {32, 40, 0};
static const uint32_t bool_offsets[] = {16, 17, 32, 33, 72, 73};

static unsigned flags_of(const uint8_t *allocation, uint32_t offset)
{
    unsigned flags = 0;

    for (size_t i = 0; !offset && i < G_N_ELEMENTS(bool_offsets); i++)
        flags |= allocation[bool_offsets[i]] > 1 ? NOT_FLAGS
                                                 : (unsigned)allocation[bool_offsets[i]] << i;
    return offset ? allocation[offset] % NOT_FLAGS : flags;
}

static bool is_temporary(unsigned flags)
{
    return !(flags & (THREAD_LOCAL | PARAMETER | LIVE_OUT | CONSTANT));
}

/* Every executable has an output, and at most one temporary allocation for each kind of memory. */
static bool flags_fit(const GArray *words, size_t stride, uint32_t offset)
{
    size_t outputs = 0;
    size_t temporaries = 0;

    for (size_t at = 0; at < words->len; at += stride) {
        unsigned flags = flags_of((const uint8_t *)&g_array_index(words, uint64_t, at), offset);

        if (flags & NOT_FLAGS || (flags & ALIASED && !(flags & PARAMETER && flags & LIVE_OUT)) ||
            (flags & (THREAD_LOCAL | CONSTANT) && flags & PARAMETER))
            return false;
        outputs += !!(flags & LIVE_OUT);
        temporaries += is_temporary(flags);
    }
    return outputs > 0 && temporaries <= MAX_COLORS;
}

static bool stride_fits(const GArray *words, size_t stride)
{
    for (size_t at = 0; at < words->len; at += stride)
        if (words->len % stride || g_array_index(words, uint64_t, at) != at / stride ||
            g_array_index(words, uint64_t, at + 1) > MAX_BYTES)
            return false;
    return words->len > 0;
}

static GArray *list_allocations(struct memory *memory, uint64_t vector, const GArray *words,
                                size_t stride, uint32_t offset)
{
    GArray *list = g_array_new(false, false, sizeof(struct allocation));
    uint64_t count = words->len / stride;
    uint64_t first = memory_word(memory, vector);
    uint64_t details = memory_word(memory, vector + DETAILS_VECTOR);
    uint64_t details_size = memory_word(memory, vector + DETAILS_VECTOR + 8) - details;
    bool has_details = count && is_pointer(details) && details_size &&
                       details_size % (8 * count) == 0 &&
                       details_size / count <= UINT64_C(8) * LONGEST_ALLOCATION;

    details_size = has_details ? details_size / count : 8 * stride;
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t *own = &g_array_index(words, uint64_t, i * stride);
        unsigned flags = flags_of((const uint8_t *)own, offset);
        struct allocation allocation = {
            first + 8 * stride * i, (has_details ? details : first) + details_size * i,
            (uint32_t)details_size, own[1],
            flags & PARAMETER,      flags & LIVE_OUT,
            is_temporary(flags)};

        g_array_append_val(list, allocation);
    }
    return list;
}

static GArray *read_vector(struct memory *memory, uint64_t vector)
{
    uint64_t head[2];
    uint64_t first = is_pointer(vector) ? memory_word(memory, vector) : 0;
    g_autoptr(GArray) words = is_pointer(first) &&
                                      memory->read(memory, first, head, sizeof(head)) &&
                                      head[0] == 0 && head[1] <= MAX_BYTES
                                  ? cxx_read_vector(memory, vector, MAX_WORDS)
                                  : NULL;

    for (size_t stride = SHORTEST_ALLOCATION; words && stride <= LONGEST_ALLOCATION; stride++)
        for (size_t i = 0; i < G_N_ELEMENTS(flag_offsets) && stride_fits(words, stride); i++)
            if (flags_fit(words, stride, flag_offsets[i]))
                return list_allocations(memory, vector, words, stride, flag_offsets[i]);
    return NULL;
}

static uint64_t first_address(const GArray *list)
{
    return g_array_index(list, struct allocation, 0).address;
}

/* The assignment begins with its allocations, and a GPU's executable may have a copy of them in
 * itself. It also has a list of pointers to them, whose first three look like a vector of one. */
GArray *buffer_plan_read(struct memory *memory, uint64_t executable)
{
    GArray *list = NULL;

    for (uint64_t at = executable + 8; at < executable + MAX_EXECUTABLE_SIZE; at += 8) {
        const uint64_t vectors[] = {memory_word(memory, at), at};

        for (size_t i = 0; i < G_N_ELEMENTS(vectors); i++) {
            if (list &&
                (!is_pointer(vectors[i]) || memory_word(memory, vectors[i]) != first_address(list)))
                continue;

            GArray *found = read_vector(memory, vectors[i]);
            GArray *longer = found && (!list || found->len > list->len) ? found : list;
            GArray *other = longer == found ? list : found;

            if (other)
                g_array_unref(other);
            list = longer;
        }
        if (list && list->len > 1)
            break;
    }
    return list;
}

/* A value's first position, which is its instruction and an index, is where it is defined. */
GArray *buffer_plan_read_peak(const struct classes *classes, const struct allocation *allocation)
{
    struct memory *memory = classes->memory;
    GArray *peak = g_array_new(false, false, sizeof(struct planned_value));

    for (uint32_t offset = 0; peak->len == 0 && offset + 24 <= allocation->details_size;
         offset += 8) {
        uint64_t vector = allocation->details + offset;
        uint64_t first = memory_word(memory, vector);
        g_autoptr(GArray) values =
            is_pointer(first) && is_cxx(classes, memory_word(memory, first), "8HloValueE")
                ? cxx_read_vector(memory, vector, MAX_PEAK_VALUES)
                : NULL;

        for (size_t i = 0; values && i < values->len; i++) {
            uint64_t positions = g_array_index(values, uint64_t, i) + VALUE_POSITIONS;
            uint64_t position = memory_word(memory, positions) & 1
                                    ? memory_word(memory, positions + 8)
                                    : positions + 8;
            struct planned_value value = {memory_word(memory, position)};

            value.rank =
                absl_read_inlined(memory, position + 8, value.index, G_N_ELEMENTS(value.index));
            if (!is_cxx(classes, g_array_index(values, uint64_t, i), "8HloValueE") ||
                value.rank < 0) {
                g_array_set_size(peak, 0);
                break;
            }
            g_array_append_val(peak, value);
        }
    }
    return peak;
}
