#include "frameworks/xla/modules/thunk.h"

/* After the vtable and the kind come the two names and the id. */
#define THUNK_INFO 16
#define NODE_SIZE 64

#define MAX_HOLDER_SIZE 2048 /* of an object that has executors as members */
#define MAX_BRANCHES_SIZE (1U << 20)
#define MAX_THUNKS 1000000

bool thunk_read(const struct xla_view *view, uint64_t address, struct thunk *thunk)
{
    uint64_t vtable = is_pointer(address) ? memory_word(view->memory, address) : 0;
    bool libcxx = xla_has_libcxx(view);
    uint64_t module = address + THUNK_INFO + cxx_string_size(libcxx);

    if (!xla_is_vtable(view, vtable, JAXLIB_THUNK_VTABLES) ||
        !cxx_read_string(view->memory, libcxx, address + THUNK_INFO, thunk->op) ||
        !cxx_read_string(view->memory, libcxx, module, thunk->module))
        return false;
    thunk->module_id = memory_u32(view->memory, module + cxx_string_size(libcxx));
    thunk->is_control_flow = xla_is_vtable(view, vtable, JAXLIB_CONTROL_FLOW_VTABLES);
    return *thunk->op;
}

/* An executor begins with a vector of its thunks. */
uint64_t thunk_of_node(const struct xla_view *view, uint64_t executor, uint64_t offset)
{
    uint64_t slot = memory_word(view->memory, executor) + offset / NODE_SIZE * sizeof(uint64_t);

    return offset % NODE_SIZE == 0 && slot < memory_word(view->memory, executor + 8)
               ? memory_word(view->memory, slot)
               : 0;
}

uint64_t thunk_of_executor(const struct xla_view *view, uint64_t executor)
{
    uint64_t ends[2];

    if (!is_pointer(executor) || !view->memory->read(view->memory, executor, ends, sizeof(ends)))
        return 0;
    return ends[1] - ends[0] == sizeof(uint64_t) ? memory_word(view->memory, ends[0]) : 0;
}

static bool is_executor(const struct xla_view *view, uint64_t address)
{
    uint64_t begin = memory_word(view->memory, address);
    uint64_t end = memory_word(view->memory, address + 8);

    return is_pointer(begin) && end > begin && end - begin <= MAX_THUNKS * sizeof(uint64_t) &&
           memory_word(view->memory, address + 16) >= end &&
           xla_is_a(view, memory_word(view->memory, begin), JAXLIB_THUNK_VTABLES) &&
           xla_is_a(view, memory_word(view->memory, end - 8), JAXLIB_THUNK_VTABLES);
}

/* The first executor from `at` on, or 0. */
static uint64_t find_executor(const struct xla_view *view, uint64_t at, uint64_t end)
{
    for (; at < end; at += 8)
        if (is_executor(view, at))
            return at;
    return 0;
}

uint64_t thunk_of_executable(const struct xla_view *view, uint64_t executable)
{
    uint64_t executor = find_executor(view, executable, executable + MAX_HOLDER_SIZE);

    return executor ? memory_word(view->memory, memory_word(view->memory, executor)) : 0;
}

static void add_executors(const struct xla_view *view, uint64_t at, uint64_t end, size_t most,
                          GArray *queue)
{
    for (; most > 0 && queue->len < MAX_THUNKS && (at = find_executor(view, at, end));
         most--, at += 24) {
        g_autoptr(GArray) thunks = cxx_read_vector(view->memory, at, MAX_THUNKS);

        if (thunks)
            g_array_append_vals(queue, thunks->data, thunks->len);
    }
}

/* A conditional has a std::vector of executors, a loop has two as members, and a call one. */
static void add_inner_thunks(const struct xla_view *view, uint64_t thunk, GArray *queue)
{
    if (!xla_is_a(view, thunk, JAXLIB_CONDITIONAL_VTABLE)) {
        add_executors(view, thunk, thunk + MAX_HOLDER_SIZE,
                      xla_is_a(view, thunk, JAXLIB_WHILE_VTABLE) ? 2 : 1, queue);
        return;
    }
    for (uint64_t at = thunk; at < thunk + MAX_HOLDER_SIZE; at += 8) {
        uint64_t begin = memory_word(view->memory, at);
        uint64_t end = memory_word(view->memory, at + 8);

        if (is_pointer(begin) && end > begin && end - begin < MAX_BRANCHES_SIZE &&
            memory_word(view->memory, at + 16) >= end &&
            find_executor(view, begin, MIN(end, begin + MAX_HOLDER_SIZE))) {
            add_executors(view, begin, end, SIZE_MAX, queue);
            return;
        }
    }
}

void thunks_collect(const struct xla_view *view, uint64_t executable, GHashTable *thunks)
{
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(uint64_t));

    add_executors(view, executable, executable + MAX_HOLDER_SIZE, 1, queue);
    for (size_t next = 0; next < queue->len; next++) {
        uint64_t thunk = g_array_index(queue, uint64_t, next);

        if (g_hash_table_add(thunks, GSIZE_TO_POINTER(thunk)) &&
            xla_is_a(view, thunk, JAXLIB_CONTROL_FLOW_VTABLES))
            add_inner_thunks(view, thunk, queue);
    }
}
