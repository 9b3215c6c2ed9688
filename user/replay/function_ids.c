#include "replay/function_ids.h"

#include <inttypes.h>

#define MAX_KEYS 8192

struct function_ids {
    GHashTable *ids;
    uint32_t last_id;
};

struct function_ids *function_ids_new(void)
{
    struct function_ids *functions = g_new0(struct function_ids, 1);

    functions->ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return functions;
}

void function_ids_free(struct function_ids *functions)
{
    g_hash_table_unref(functions->ids);
    g_free(functions);
}

uint32_t function_ids_identify(struct function_ids *functions, const char *name, uint64_t object,
                               const struct source *line)
{
    g_autofree char *by_object = g_strdup_printf("object %" PRIx64 " %s", object, name);
    void *id = g_hash_table_lookup(functions->ids, by_object);

    if (id)
        return GPOINTER_TO_UINT(id);

    char *by_line = g_strdup_printf("line %p %s", (const void *)line, name);
    if (!(id = g_hash_table_lookup(functions->ids, by_line)))
        id = GUINT_TO_POINTER(++functions->last_id);
    if (g_hash_table_size(functions->ids) >= MAX_KEYS)
        g_hash_table_remove_all(functions->ids);
    g_hash_table_insert(functions->ids, g_steal_pointer(&by_object), id);
    g_hash_table_insert(functions->ids, by_line, id);
    return GPOINTER_TO_UINT(id);
}
