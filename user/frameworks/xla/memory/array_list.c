#include "frameworks/xla/memory/array_list.h"

#define MAX_ARRAYS 4000000
#define MAX_REPAIRS 20000

struct walk {
    const struct classes *classes;
    const struct array_layout *layout;
    uint64_t client;
    GArray *path; /* from the head to where the walk is */
};

static uint64_t word_at(const struct walk *walk, uint64_t address)
{
    return memory_word(walk->classes->memory, address);
}

/* These two take 0 for the place before the first array. */
static uint64_t next_of(const struct walk *walk, uint64_t storage)
{
    return word_at(walk,
                   storage ? storage + walk->layout->next : walk->client + walk->layout->head);
}

static bool follows(const struct walk *walk, uint64_t before, uint64_t storage)
{
    return array_is_alive(walk->classes, walk->layout, storage) &&
           word_at(walk, storage + walk->layout->next + 8) == before;
}

static uint64_t last_of(const struct walk *walk)
{
    return walk->path->len ? g_array_index(walk->path, uint64_t, walk->path->len - 1) : 0;
}

/* Goes back to an array that is still in the list. If a new one has taken its address, the walk
 * goes on from near the head, and passes over what it has seen. */
static void back_up(const struct walk *walk)
{
    memory_cache_clear(walk->classes->memory);
    for (uint64_t last; (last = last_of(walk)); g_array_set_size(walk->path, walk->path->len - 1))
        if (array_is_alive(walk->classes, walk->layout, last) &&
            next_of(walk, word_at(walk, last + walk->layout->next + 8)) == last)
            return;
}

/* Changes when an array is made, short of one that takes the place of the last in every way. */
static uint64_t mark_of_head(const struct walk *walk)
{
    memory_cache_clear(walk->classes->memory);

    uint64_t first = next_of(walk, 0);
    return first ? first +
                       31 * (word_at(walk, first + walk->layout->ifrt) + 31 * next_of(walk, first))
                 : 0;
}

/* An array that is being made, in the place of one that has gone, points nowhere too, and may be at
 * the head a moment later. Only one that has another before it is surely the last. */
static uint64_t find_next(const struct walk *walk)
{
    uint64_t next = next_of(walk, last_of(walk));

    for (unsigned looks = 0; !next && last_of(walk) && looks < ARRAY_LOOKS; looks++) {
        back_up(walk);
        next = next_of(walk, last_of(walk));
        if (!follows(walk, 0, last_of(walk)))
            break;
    }
    return next;
}

static enum walk_result follow_links(const struct walk *walk, array_visitor *visit, void *context)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    uint64_t mark = mark_of_head(walk);
    size_t repairs = 0;
    size_t steps = 0;

    for (uint64_t storage; (storage = find_next(walk));) {
        if (repairs == MAX_REPAIRS || ++steps > 2 * (size_t)MAX_ARRAYS ||
            g_hash_table_size(seen) == MAX_ARRAYS)
            return WALK_FAILED;
        if (!follows(walk, last_of(walk), storage)) {
            back_up(walk);
            repairs++;
            continue;
        }
        g_array_append_val(walk->path, storage);
        if (g_hash_table_add(seen, GSIZE_TO_POINTER(storage)) && !visit(context, storage))
            break;
    }
    return repairs || mark != mark_of_head(walk) ? WALK_TORN : WALK_WHOLE;
}

static enum walk_result visit_only(const struct walk *walk, array_visitor *visit, void *context)
{
    uint64_t only = walk->layout->only;

    if (!only)
        return WALK_WHOLE;
    if (array_is_alive(walk->classes, walk->layout, only))
        visit(context, only);
    memory_cache_clear(walk->classes->memory);
    return next_of(walk, 0) == only ? WALK_WHOLE : WALK_TORN;
}

enum walk_result array_list_walk(const struct classes *classes, const struct array_layout *layout,
                                 uint64_t client, array_visitor *visit, void *context)
{
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint64_t));
    struct walk walk = {.classes = classes, .layout = layout, .client = client, .path = path};
    enum walk_result result =
        layout->next ? follow_links(&walk, visit, context) : visit_only(&walk, visit, context);

    /* A process that has just exited reads as an empty list. */
    memory_cache_clear(classes->memory);
    return word_at(&walk, client) ? result : WALK_FAILED;
}
