#include "frameworks/xla/memory/array_layout.h"

#include "frameworks/python/python_code.h"
#include "frameworks/xla/modules/hlo_shape.h"

#define MAX_CLIENT_SIZE 256
#define MAX_HEADER_SIZE 64
#define MAX_STORAGE_SIZE 1024
#define MAX_OBJECT_SIZE 256
#define MAX_CONTEXT_SIZE 64
#define MAX_SHAPE_DISTANCE 48 /* from the memory space, in a buffer */
#define TYPE_BASIC_SIZE 32
#define MAX_WITNESSES 24
#define ENOUGH_WITNESSES 8

struct search {
    const struct classes *classes;
    struct array_layout *layout;
    const char *part; /* of the name of the class that is looked for */
};

static uint64_t word_at(const struct search *search, uint64_t address)
{
    return memory_word(search->classes->memory, address);
}

bool array_is_alive(const struct classes *classes, const struct array_layout *layout,
                    uint64_t storage)
{
    return is_python(classes, storage - layout->header, "ArrayImpl") &&
           python_is_alive(classes->memory, storage - layout->header) &&
           (!layout->client_object ||
            memory_word(classes->memory, storage + layout->owner) == layout->client_object);
}

uint64_t array_list_buffers(struct memory *memory, uint64_t vector, uint64_t *count)
{
    uint64_t head = memory_word(memory, vector);

    *count = head >> 1;
    if (*count == 0 || *count > (head & 1 ? ARRAY_MAX_SHARDS : 1))
        return 0;
    return head & 1 ? memory_word(memory, vector + 8) : vector + 8;
}

uint64_t array_inner_buffer(struct memory *memory, const struct array_layout *layout,
                            uint64_t buffer)
{
    return layout->inner ? memory_word(memory, memory_word(memory, buffer + layout->inner))
                         : buffer;
}

static bool points_to_cxx(const void *context, uint64_t member)
{
    const struct search *search = context;

    return is_cxx(search->classes, word_at(search, member), search->part);
}

static bool points_to_python(const void *context, uint64_t member)
{
    const struct search *search = context;

    return is_python(search->classes, word_at(search, member), search->part);
}

static bool leads_to_cxx(const void *context, uint64_t member)
{
    return is_pointer(word_at(context, member)) && points_to_cxx(context, word_at(context, member));
}

static bool lists_buffers(const void *context, uint64_t member)
{
    uint64_t count;
    uint64_t first =
        array_list_buffers(((const struct search *)context)->classes->memory, member, &count);

    return is_pointer(first) && points_to_cxx(context, first);
}

static uint32_t elect(struct search search, const GArray *objects, uint32_t size, member_test *fits,
                      const char *part)
{
    search.part = part;
    return elect_member(objects, size, fits, &search);
}

/* What the objects point to at that offset, where it is anything. */
static GArray *follow(const struct search *search, const GArray *objects, uint32_t offset)
{
    GArray *members = g_array_new(false, false, sizeof(uint64_t));

    for (size_t i = 0; offset && i < objects->len; i++) {
        uint64_t member = word_at(search, g_array_index(objects, uint64_t, i) + offset);

        if (is_pointer(member))
            g_array_append_val(members, member);
    }
    return members;
}

/* Fails if the client seems to point to an array that has just died, and to no other. */
static bool find_head(const struct search *search, uint64_t client)
{
    struct array_layout *layout = search->layout;
    bool has_dead = false;

    for (uint32_t head = 8; !layout->head && head < MAX_CLIENT_SIZE; head += 8) {
        uint64_t storage = word_at(search, client + head);

        for (layout->header = 16; layout->header <= MAX_HEADER_SIZE; layout->header += 8) {
            has_dead |= is_python(search->classes, storage - layout->header, "ArrayImpl");
            if (array_is_alive(search->classes, layout, storage)) {
                layout->head = head;
                break;
            }
        }
    }
    return layout->head || !has_dead;
}

static uint32_t storage_size(const struct search *search, uint64_t storage)
{
    uint32_t header = search->layout->header;
    uint64_t type =
        word_at(search, storage - header + search->classes->python->objects.object_type);

    return (uint32_t)MIN(word_at(search, type + TYPE_BASIC_SIZE) - header, MAX_STORAGE_SIZE);
}

/* Fails if the array points to another that does not point back: one of them has just gone. */
static bool find_link(const struct search *search, uint64_t first)
{
    struct array_layout *layout = search->layout;
    uint32_t size = storage_size(search, first);
    bool has_other = false;

    for (uint32_t offset = 0; !layout->next && offset < size; offset += 8) {
        uint64_t other = word_at(search, first + offset);

        has_other |= is_python(search->classes, other - layout->header, "ArrayImpl");
        if (array_is_alive(search->classes, layout, other) &&
            word_at(search, other + offset + 8) == first)
            layout->next = offset;
    }
    return layout->next || !has_other;
}

/* Finding a link proves it. Finding none proves nothing, since the newest arrays are the likeliest
 * to be freed between two reads. */
bool array_layout_find_list(const struct classes *classes, uint64_t client,
                            struct array_layout *layout)
{
    unsigned steady_looks = 0;

    for (unsigned looks = 0; !layout->next && looks < ARRAY_LOOKS; looks++) {
        struct array_layout found = {0};
        struct search search = {.classes = classes, .layout = &found};

        memory_cache_clear(classes->memory);
        if (!find_head(&search, client))
            continue;
        found.only = found.head ? word_at(&search, client + found.head) : 0;
        if (found.only && !find_link(&search, found.only))
            continue;
        *layout = found;
        steady_looks++;
    }
    return layout->next || steady_looks > ARRAY_LOOKS / 2;
}

/* The oldest come first, as the least likely to be freed while they are read. Deleted arrays have
 * nothing to tell, so they are passed over once they can be known. */
static GArray *list_witnesses(struct search search, const GArray *listed)
{
    struct array_layout *layout = search.layout;
    GArray *witnesses = g_array_new(false, false, sizeof(uint64_t));

    for (guint i = listed->len; i-- > 0 && witnesses->len < MAX_WITNESSES;) {
        uint64_t storage = g_array_index(listed, uint64_t, i);

        if (!array_is_alive(search.classes, layout, storage))
            continue;
        g_array_append_val(witnesses, storage);
        if (witnesses->len == 1)
            layout->ifrt =
                elect(search, witnesses, MIN(storage_size(&search, storage), MAX_OBJECT_SIZE),
                      points_to_cxx, "ifrt9PjRtArray");
        if (!layout->ifrt || !word_at(&search, storage + layout->ifrt))
            g_array_set_size(witnesses, witnesses->len - 1);
    }
    return witnesses;
}

struct shape_votes {
    size_t buffers;
    double bytes;
};

static struct shape_votes count_shapes(const struct search *search, const GArray *buffers,
                                       uint32_t offset, bool is_shared)
{
    struct shape_votes votes = {0};
    struct hlo_shape shape;

    for (size_t i = 0; i < buffers->len; i++) {
        uint64_t member = g_array_index(buffers, uint64_t, i) + offset;

        votes.buffers += hlo_shape_read(search->classes->memory,
                                        is_shared ? word_at(search, member) : member, NULL, &shape);
        votes.bytes += shape.bytes;
    }
    return votes;
}

/* Any small number before a zero, such as a mutex that is held, reads as the shape of a scalar. So
 * both ways of keeping a shape stand in one election, and a tie goes to the larger shapes. */
static void find_shape(const struct search *search, const GArray *buffers)
{
    struct array_layout *layout = search->layout;
    struct shape_votes most = {0};

    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        for (uint32_t offset = layout->space + 8; offset < layout->space + MAX_SHAPE_DISTANCE;
             offset += 8) {
            struct shape_votes votes = count_shapes(search, buffers, offset, is_shared);

            if (votes.buffers > most.buffers ||
                (votes.buffers == most.buffers && votes.bytes > most.bytes)) {
                most = votes;
                layout->shape = offset;
                layout->shape_is_shared = is_shared;
            }
        }
    }
}

static void find_buffer_members(struct search search, const GArray *arrays)
{
    struct array_layout *layout = search.layout;
    struct memory *memory = search.classes->memory;
    g_autoptr(GArray) buffers = g_array_new(false, false, sizeof(uint64_t));
    uint64_t count;

    for (size_t i = 0; layout->buffers && i < arrays->len; i++) {
        uint64_t first = array_list_buffers(
            memory, g_array_index(arrays, uint64_t, i) + layout->buffers, &count);

        if (first)
            g_array_append_vals(buffers, &(uint64_t){word_at(&search, first)}, 1);
    }
    if (buffers->len > 0 &&
        is_cxx(search.classes, g_array_index(buffers, uint64_t, 0), "CApiBuffer"))
        layout->inner = elect(search, buffers, MAX_OBJECT_SIZE / 2, leads_to_cxx, "Buffer");
    for (size_t i = 0; i < buffers->len; i++)
        g_array_index(buffers, uint64_t, i) =
            array_inner_buffer(memory, layout, g_array_index(buffers, uint64_t, i));

    layout->space = elect(search, buffers, MAX_OBJECT_SIZE / 2, points_to_cxx, "MemorySpace");
    if (layout->space)
        find_shape(&search, buffers);
}

void array_layout_find_members(const struct classes *classes, const GArray *listed,
                               struct array_layout *layout)
{
    struct search search = {.classes = classes, .layout = layout};

    *layout = (struct array_layout){
        .head = layout->head, .header = layout->header, .next = layout->next, .only = layout->only};

    g_autoptr(GArray) storages = list_witnesses(search, listed);
    g_autoptr(GArray) arrays = follow(&search, storages, layout->ifrt);
    layout->dtype = elect(search, storages, layout->ifrt, points_to_python, "ype");
    layout->own_traceback = elect(search, storages, layout->ifrt, points_to_python, ".Traceback");
    layout->context = elect(search, arrays, MAX_OBJECT_SIZE, points_to_cxx, "PyUserContext");
    layout->buffers = elect(search, arrays, MAX_OBJECT_SIZE, lists_buffers, "Buffer");

    g_autoptr(GArray) contexts = follow(&search, arrays, layout->context);
    layout->traceback = elect(search, contexts, MAX_CONTEXT_SIZE, points_to_python, ".Traceback");
    find_buffer_members(search, arrays);
    layout->is_settled = storages->len >= ENOUGH_WITNESSES && layout->shape &&
                         (layout->traceback || layout->own_traceback);
    layout->owner = elect(search, storages, layout->ifrt, points_to_python, "Client");

    uint64_t owner =
        layout->owner ? word_at(&search, g_array_index(storages, uint64_t, 0) + layout->owner) : 0;
    layout->client_object = layout->is_settled && is_python(classes, owner, "Client") ? owner : 0;
}
