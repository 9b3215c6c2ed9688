#include "frameworks/python/python_modules.h"

#include <string.h>

#define DICT_VALUES 40
#define MODULE_DICT 16
#define GENERAL_KEYS 0 /* each entry of such a table begins with its hash */
#define MAX_ENTRIES 65536
#define MAX_NAME 64
#define MAX_INTERPRETER_WORDS 2048
#define MAX_DICTS_TRIED 16
#define MAX_PAGES 32768

static bool has_text(struct memory *memory, uint64_t address, const char *wanted)
{
    char text[MAX_NAME];
    size_t size = strlen(wanted) + 1;

    return size <= sizeof(text) && memory->read(memory, address, text, size) &&
           memcmp(text, wanted, size) == 0;
}

bool python_has_type(struct memory *memory, const struct cpython_view *python, uint64_t object,
                     const char *type)
{
    uint64_t own =
        is_pointer(object) ? memory_word(memory, object + python->objects.object_type) : 0;

    return is_pointer(own) &&
           has_text(memory, memory_word(memory, own + python->objects.type_name), type);
}

GArray *python_dict_items(struct memory *memory, const struct cpython_view *python, uint64_t dict)
{
    const struct python_objects *layout = &python->objects;
    GArray *items = g_array_new(false, false, sizeof(struct python_item));
    uint8_t index_bits = 0;
    uint8_t kind = 0;

    if (!python_has_type(memory, python, dict, "dict") || memory_word(memory, dict + DICT_VALUES))
        return items;

    uint64_t keys = memory_word(memory, dict + layout->dict_keys);
    uint64_t count = memory_word(memory, keys + layout->keys_count);
    if (!memory->read(memory, keys + layout->keys_index_bytes, &index_bits, 1) ||
        !memory->read(memory, keys + layout->keys_kind, &kind, 1) || index_bits > 32 ||
        count > MAX_ENTRIES || count == 0)
        return items;

    size_t width = kind == GENERAL_KEYS ? 3 : 2;
    g_autofree uint64_t *words = g_new(uint64_t, count * width);
    if (!memory->read(memory, keys + layout->keys_indices + (UINT64_C(1) << index_bits), words,
                      count * width * sizeof(*words)))
        return items;

    for (size_t end = width; end <= count * width; end += width)
        if (words[end - 2] && words[end - 1])
            g_array_append_vals(items, &(struct python_item){words[end - 2], words[end - 1]}, 1);
    return items;
}

uint64_t python_dict_get(struct memory *memory, const struct cpython_view *python, uint64_t dict,
                         const char *key)
{
    g_autoptr(GArray) items = python_dict_items(memory, python, dict);

    for (size_t i = 0; i < items->len; i++) {
        const struct python_item *item = &g_array_index(items, struct python_item, i);

        if (memory_word(memory, item->key + python->objects.str_length) == strlen(key) &&
            has_text(memory, item->key + python->objects.str_ascii_data, key))
            return item->value;
    }
    return 0;
}

/* The interpreter points to sys.modules, at an offset that differs from version to version. Of its
 * dicts, that one alone has a module under "sys". */
uint64_t python_module_globals(struct memory *memory, const struct cpython_view *python,
                               const char *name)
{
    g_autofree struct memory *cache = memory_cache_new(memory, MAX_PAGES);
    uint64_t interpreter =
        python->frames.interpreters ? memory_word(cache, python->frames.interpreters) : 0;
    size_t tried = 0;

    for (uint64_t i = 0; interpreter && i < MAX_INTERPRETER_WORDS && tried < MAX_DICTS_TRIED; i++) {
        uint64_t dict = memory_word(cache, interpreter + 8 * i);

        if (!python_has_type(cache, python, dict, "dict"))
            continue;
        tried++;
        if (!python_has_type(cache, python, python_dict_get(cache, python, dict, "sys"), "module"))
            continue;

        uint64_t module = python_dict_get(cache, python, dict, name);
        return module ? memory_word(cache, module + MODULE_DICT) : 0;
    }
    return 0;
}
