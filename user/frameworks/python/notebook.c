/* A kernel names a cell's file after a hash of its text. IPython keeps the text of cell N in the
 * user's variable _iN, so hashing each of those finds the number. */
#include "frameworks/python/notebook.h"

#include <fnmatch.h>
#include <string.h>

#include "frameworks/python/python_code.h"
#include "frameworks/python/python_modules.h"

#define NUMBERED_PREFIX "<ipython-input-" /* outside a kernel, the name has the number */
#define HASH_SEED 0xc70f6907U
#define MAX_CELL_LENGTH (1U << 20)
#define MAX_NEWLINES 8
#define MAX_PAGES 16384

static bool is_hashed(const char *file)
{
    return fnmatch("*/ipykernel_*/[0-9]*.py", file, 0) == 0 ||
           fnmatch("*/ipython-input-[0-9]*.py", file, 0) == 0;
}

bool notebook_is_cell(const char *file)
{
    return g_str_has_prefix(file, NUMBERED_PREFIX) || is_hashed(file);
}

/* The 32-bit MurmurHash2. */
static uint32_t hash_text(const GString *text)
{
    const uint32_t mixer = 0x5bd1e995;
    uint32_t hash = HASH_SEED ^ (uint32_t)text->len;

    for (size_t at = 0; at < text->len; at += 4) {
        uint32_t word = 0;

        memcpy(&word, text->str + at, MIN(text->len - at, sizeof(word)));
        if (text->len - at < sizeof(word)) {
            hash = (hash ^ word) * mixer;
        } else {
            word *= mixer;
            hash = hash * mixer ^ (word ^ word >> 24) * mixer;
        }
    }
    hash = (hash ^ hash >> 13) * mixer;
    return hash ^ hash >> 15;
}

/* IPython keeps a cell's text without the newlines that it ends in. */
static bool has_hash(GString *text, uint64_t hash)
{
    for (int i = 0; i < MAX_NEWLINES; i++, g_string_append_c(text, '\n'))
        if (hash_text(text) == hash)
            return true;
    return false;
}

/* The latest cell with that text, or 0. */
static uint64_t find_number(struct memory *memory, const struct cpython_view *python, uint64_t hash)
{
    g_autofree struct memory *cache = memory_cache_new(memory, MAX_PAGES);
    g_autoptr(GArray) variables =
        python_dict_items(cache, python, python_module_globals(memory, python, "__main__"));

    for (size_t i = variables->len; i-- > 0;) {
        const struct python_item *variable = &g_array_index(variables, struct python_item, i);
        g_autofree char *name = python_read_str(cache, &python->objects, variable->key);
        guint64 number;

        if (!name || !g_str_has_prefix(name, "_i") ||
            !g_ascii_string_to_unsigned(name + strlen("_i"), 10, 1, G_MAXUINT32, &number, NULL))
            continue;

        g_autoptr(GString) text =
            python_read_whole_str(cache, &python->objects, variable->value, MAX_CELL_LENGTH);
        if (text && has_hash(text, hash))
            return number;
    }
    return 0;
}

char *notebook_name_cell(struct memory *memory, const struct cpython_view *python, const char *file)
{
    const char *base = is_hashed(file) ? strrchr(file, '/') : file;
    uint64_t given = g_ascii_strtoull(base + strcspn(base, G_CSET_DIGITS), NULL, 10);
    uint64_t number = is_hashed(file) ? find_number(memory, python, given) : given;

    return number ? g_strdup_printf("Cell In[%" G_GUINT64_FORMAT "]", number)
                  : g_strdup_printf("Cell %" G_GUINT64_FORMAT, given);
}
