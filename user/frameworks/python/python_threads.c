#include "frameworks/python/python_threads.h"

static bool walk_read(uint64_t reader, void *to, size_t size, uint64_t address)
{
    struct memory *memory = (struct memory *)reader;

    return memory_read_some(memory, address, to, size) == 0;
}

#define WALK_READ(walk, to, size, address) walk_read((walk)->reader, to, size, address)
#define WALK_HIDE(variable)
#define WALK_INLINE G_GNUC_UNUSED static
#define WALK_FUNCTION static
#include "frameworks/python/python_walk.h"

#define MAX_PAGES 8192 /* for one thread's frames */

GArray *python_threads_list(struct memory *memory, const struct python_layout *layout)
{
    GArray *threads = g_array_new(false, false, sizeof(struct python_thread));
    struct python_walk walk = {.reader = (uint64_t)memory};

    for (uint64_t state = first_python_thread(&walk, layout);
         state && threads->len <= MAX_PYTHON_THREADS;
         state = memory_word(memory, state + layout->thread_next))
        g_array_append_vals(
            threads, &(struct python_thread){memory_word(memory, state + layout->thread_id), state},
            1);
    return threads;
}

uint64_t python_threads_find(const GArray *threads, uint64_t pointer)
{
    for (size_t i = 0; i < threads->len; i++)
        if (pointer - g_array_index(threads, struct python_thread, i).id <= MAX_SELF_DISTANCE)
            return g_array_index(threads, struct python_thread, i).state;
    return 0;
}

void python_threads_read_stack(struct memory *memory, const struct python_layout *layout,
                               uint64_t state, bool wants_addresses, struct python_stack *stack)
{
    g_autofree struct memory *cache = memory_cache_new(memory, MAX_PAGES);
    struct python_walk walk = {.reader = (uint64_t)cache, .wants_addresses = wants_addresses};

    walk_python_stack(stack, &walk, layout, state, MAX_PYTHON_FRAMES);
}
