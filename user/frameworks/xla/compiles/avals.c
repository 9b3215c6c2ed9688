#include "frameworks/xla/compiles/avals.h"

#include <inttypes.h>
#include <string.h>

#include "frameworks/python/python_code.h"
#include "frameworks/python/python_objects.h"

#define TYPE_MEMBERS 240
#define TYPE_BASE 256
#define MEMBER_SIZE 40
#define MEMBER_OFFSET 16
#define DTYPE_SCALAR_TYPE 16
#define MAX_RANK 32
#define MAX_MEMBERS 16
#define MAX_BASES 4
#define MAX_PAGES 4096

struct reader {
    struct objects objects;
    uint64_t type; /* whose slots these are */
    uint64_t shape, dtype, weak_type;
};

static const char *read_name(const struct reader *reader, uint64_t pointer,
                             char name[MAX_TYPE_NAME])
{
    memory_read_some(reader->objects.memory, memory_word(reader->objects.memory, pointer), name,
                     MAX_TYPE_NAME);
    name[MAX_TYPE_NAME - 1] = '\0';
    return name;
}

static void find_slots(struct reader *reader, uint64_t type)
{
    char name[MAX_TYPE_NAME];

    *reader = (struct reader){reader->objects, type};
    for (int base = 0; base < MAX_BASES;
         base++, type = memory_word(reader->objects.memory, type + TYPE_BASE)) {
        uint64_t member = memory_word(reader->objects.memory, type + TYPE_MEMBERS);

        for (int i = 0; member && i < MAX_MEMBERS && *read_name(reader, member, name);
             i++, member += MEMBER_SIZE) {
            uint64_t *slot = strcmp(name, "shape") == 0       ? &reader->shape
                             : strcmp(name, "dtype") == 0     ? &reader->dtype
                             : strcmp(name, "weak_type") == 0 ? &reader->weak_type
                                                              : NULL;

            if (slot && !*slot)
                *slot = memory_word(reader->objects.memory, member + MEMBER_OFFSET);
        }
    }
}

static void append_dtype(const struct reader *reader, GString *text, uint64_t dtype)
{
    static const char *const short_forms[][2] = {{"float", "f"},   {"bfloat", "bf"},
                                                 {"int", "i"},     {"uint", "u"},
                                                 {"complex", "c"}, {"KeyTy", "key"}};
    char room[MAX_TYPE_NAME];
    const char *name =
        python_type_name(&reader->objects, python_type_of(&reader->objects, dtype), room);

    if (g_str_has_suffix(name, "DType") || g_str_has_prefix(name, "dtype")) /* it is NumPy's */
        name = python_type_name(
            &reader->objects, memory_word(reader->objects.memory, dtype + DTYPE_SCALAR_TYPE), room);
    for (size_t i = 0; i < G_N_ELEMENTS(short_forms); i++) {
        if (g_str_has_prefix(name, short_forms[i][0])) {
            g_string_append(text, short_forms[i][1]);
            name += strlen(short_forms[i][0]);
            break;
        }
    }
    g_string_append_len(text, name,
                        (gssize)strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"));
}

static char *read_aval(struct reader *reader, uint64_t aval)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char room[MAX_TYPE_NAME];
    uint64_t rank;
    uint64_t value;

    if (python_type_of(&reader->objects, aval) != reader->type)
        find_slots(reader, python_type_of(&reader->objects, aval));
    if (!reader->shape || !reader->dtype) {
        const char *name = python_type_name(&reader->objects, reader->type, room);

        return g_str_has_prefix(name, "Abstract")
                   ? g_strcanon(g_strdup(name), G_CSET_a_2_z G_CSET_A_2_Z, '_')
                   : NULL;
    }

    uint64_t sizes = python_find_items(
        &reader->objects, memory_word(reader->objects.memory, aval + reader->shape), &rank);
    if (!sizes || rank > MAX_RANK)
        return NULL;
    if (reader->weak_type &&
        python_read_natural(&reader->objects,
                            memory_word(reader->objects.memory, aval + reader->weak_type),
                            &value) &&
        value)
        g_string_append_c(text, '~');
    append_dtype(reader, text, memory_word(reader->objects.memory, aval + reader->dtype));
    g_string_append_c(text, '[');
    for (uint64_t i = 0; i < rank; i++) {
        if (!python_read_natural(&reader->objects,
                                 memory_word(reader->objects.memory, sizes + 8 * i), &value))
            return NULL;
        g_string_append_printf(text, "%s%" PRIu64, i ? "," : "", value);
    }
    return g_strconcat(text->str, "]", NULL);
}

GPtrArray *avals_read(struct memory *memory, const struct cpython_view *python, uint64_t tuple)
{
    g_autofree struct memory *cache = memory_cache_new(memory, MAX_PAGES);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    struct reader reader = {{cache, python}};
    uint64_t count;
    uint64_t items = python_find_items(&reader.objects, tuple &= ~PYTHON_REFERENCE_TAG, &count);

    if (!items || count > MAX_AVALS || !python_is_alive(cache, tuple))
        return NULL;
    for (uint64_t i = 0; i < count; i++) {
        char *text = read_aval(&reader, memory_word(cache, items + 8 * i));

        if (!text)
            return NULL;
        g_ptr_array_add(texts, text);
    }
    return g_steal_pointer(&texts);
}

char *avals_read_dtype(struct memory *memory, const struct cpython_view *python, uint64_t dtype)
{
    GString *text = g_string_new(NULL);

    append_dtype(&(struct reader){{memory, python}}, text, dtype);
    return g_string_free(text, false);
}

char *avals_read_name(struct memory *memory, const struct cpython_view *python, uint64_t str)
{
    str &= ~PYTHON_REFERENCE_TAG;

    g_autofree char *name = python_is_alive(memory, str)
                                ? python_read_text(&(struct objects){memory, python}, str)
                                : NULL;
    if (name && g_str_has_prefix(name, "jit(") && g_str_has_suffix(name, ")"))
        return g_strndup(name + strlen("jit("), strlen(name) - strlen("jit()"));
    return g_steal_pointer(&name);
}
