#include "frameworks/xla/compiles/signatures.h"

#include <inttypes.h>
#include <string.h>

#include "base/literals.h"
#include "capture_format.h"
#include "frameworks/python/python_modules.h"
#include "frameworks/xla/compiles/avals.h"

#define MAX_BYTES (4U << 20)
#define MAX_STATIC 64
#define MAX_KEPT 8 /* calls of each function */
#define MAX_MEMBER_WORDS 12
#define SHOWN_CHARACTERS 100
#define SHOWN_CONTEXT 20

struct item {
    char *name;
    char *text;
    uint64_t object; /* a static argument's address, or 0 */
};

struct signature {
    char *key;
    char *name;
    uint64_t function; /* the addresses of the function, and of what jax.jit made of its options */
    uint64_t options;
    bool is_primitive; /* JAX made the function, for one op outside jit */
    uint64_t frees;
    GArray *arrays; /* each of these has struct items */
    GArray *shardings;
    GArray *statics;
    size_t bytes;
};

struct signatures {
    GHashTable *calls; /* by key, to an array of signatures with the latest last */
    size_t bytes;
};

static const struct item *item_at(const GArray *items, guint index)
{
    return &g_array_index(items, struct item, index);
}

static void clear_item(void *item)
{
    g_free(((struct item *)item)->name);
    g_free(((struct item *)item)->text);
}

static GArray *new_items(void)
{
    GArray *items = g_array_new(false, false, sizeof(struct item));

    g_array_set_clear_func(items, clear_item);
    return items;
}

void signature_free(struct signature *signature)
{
    if (!signature)
        return;
    g_array_unref(signature->arrays);
    g_array_unref(signature->shardings);
    g_array_unref(signature->statics);
    g_free(signature->key);
    g_free(signature->name);
    g_free(signature);
}

struct signatures *signatures_new(void)
{
    struct signatures *signatures = g_new0(struct signatures, 1);

    signatures->calls =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    return signatures;
}

void signatures_free(struct signatures *signatures)
{
    g_hash_table_unref(signatures->calls);
    g_free(signatures);
}

/* Takes over both strings. */
static void add(struct signature *signature, GArray *items, char *name, char *text, uint64_t object)
{
    g_array_append_vals(items, &(struct item){name, text, object}, 1);
    signature->bytes += strlen(name) + strlen(text) + 64;
}

static bool read_arrays(const struct objects *objects, struct signature *signature, uint64_t params)
{
    uint64_t names = python_field(objects, params, "arg_names");
    g_autoptr(GPtrArray) avals =
        avals_read(objects->memory, objects->python, python_field(objects, params, "in_avals"));

    for (guint i = 0; avals && i < avals->len && signature->bytes < MAX_BYTES; i++) {
        g_autofree char *name = python_read_text(objects, python_item(objects, names, i));

        add(signature, signature->arrays,
            name && *name ? g_steal_pointer(&name) : g_strdup_printf("number %u", i),
            g_strdup(avals->pdata[i]), 0);
    }
    return avals && signature->bytes < MAX_BYTES;
}

static void add_static(const struct objects *objects, struct signature *signature, char *name,
                       uint64_t value)
{
    GString *text = g_string_new(NULL);

    python_describe(objects, text, value);
    add(signature, signature->statics, name, g_string_free(text, false), value);
}

/* An entry of static_argnums can count from the end. */
static bool read_position(const struct objects *objects, uint64_t entry, uint64_t count,
                          uint64_t *position)
{
    g_autoptr(GString) text = g_string_new(NULL);
    gint64 number;

    if (!python_is_a(objects, entry, PYTHON_INT))
        return false;
    python_describe(objects, text, entry);
    if (!g_ascii_string_to_signed(text->str, 10, G_MININT32, G_MAXINT32, &number, NULL))
        return false;
    *position = (uint64_t)number + (number < 0 ? count : 0);
    return *position < count;
}

static void read_statics(const struct objects *objects, struct signature *signature,
                         const struct python_frame *runner)
{
    uint64_t numbers = python_field(objects, signature->options, "static_argnums");
    uint64_t names = python_field(objects, signature->options, "static_argnames");
    uint64_t positional = python_local(objects, runner, "args");
    uint64_t keywords = python_local(objects, runner, "kwargs");
    uint64_t count = 0;

    python_find_items(objects, positional, &count);
    for (uint64_t i = 0; i < MAX_STATIC && signature->bytes < MAX_BYTES; i++) {
        g_autofree char *keyword = python_read_text(objects, python_item(objects, names, i));
        uint64_t number;
        uint64_t value;

        if (read_position(objects, python_item(objects, numbers, i), count, &number) &&
            (value = python_item(objects, positional, number))) {
            char *name = python_parameter_name(objects, signature->function, number);

            add_static(objects, signature, name ? name : g_strdup_printf("number %" PRIu64, number),
                       value);
        }
        if (keyword &&
            (value = python_dict_get(objects->memory, objects->python, keywords, keyword)))
            add_static(objects, signature, g_steal_pointer(&keyword), value);
    }
}

/* A NamedSharding and its PartitionSpec are C++ objects, or tuples, in one jaxlib or another. */
static uint64_t find_partitions(const struct objects *objects, uint64_t sharding)
{
    char room[MAX_TYPE_NAME];

    for (uint64_t i = 2; i < MAX_MEMBER_WORDS; i++) {
        uint64_t spec = memory_word(objects->memory, sharding + 8 * i);
        const char *type = python_type_name(objects, python_type_of(objects, spec), room);

        if (!g_str_equal(type, "PartitionSpec") && !g_str_equal(type, "P"))
            continue;
        for (uint64_t k = 1; k < MAX_MEMBER_WORDS; k++) {
            uint64_t tuple = k == 1 ? spec : memory_word(objects->memory, spec + 8 * k);

            if (python_is_a(objects, tuple, PYTHON_TUPLE))
                return tuple;
        }
    }
    return 0;
}

/* Only the arrays that the function uses have a sharding here. */
static void read_shardings(const struct objects *objects, struct signature *signature,
                           const struct python_frame *compiler)
{
    uint64_t count;
    uint64_t items =
        python_find_items(objects, python_local(objects, compiler, "in_shardings"), &count);
    char room[MAX_TYPE_NAME];

    for (uint64_t i = 0; i < MIN(count, MAX_AVALS) && signature->bytes < MAX_BYTES; i++) {
        uint64_t sharding = memory_word(objects->memory, items + 8 * i);
        const char *type = python_type_name(objects, python_type_of(objects, sharding), room);
        uint64_t partitions =
            g_str_equal(type, "NamedSharding") ? find_partitions(objects, sharding) : 0;
        g_autofree char *valid = g_utf8_make_valid(type, -1);
        GString *text = g_string_new(partitions                              ? "P"
                                     : g_str_equal(type, "UnspecifiedValue") ? "none"
                                                                             : valid);

        if (partitions)
            python_describe(objects, text, partitions);
        add(signature, signature->shardings,
            count == signature->arrays->len
                ? g_strdup(item_at(signature->arrays, (guint)i)->name)
                : g_strdup_printf("number %" PRIu64 " of those that it uses", i),
            g_string_free(text, false), 0);
    }
}

struct signature *signature_read(const struct objects *objects, const struct compiling_call *call)
{
    struct signature *signature = g_new(struct signature, 1);

    *signature = (struct signature){.function = python_local(objects, call->runner, "fun"),
                                    .options = python_local(objects, call->cache_miss, "jit_info"),
                                    .frees = call->frees,
                                    .arrays = new_items(),
                                    .shardings = new_items(),
                                    .statics = new_items()};

    /* "step at train.py:12" */
    g_autofree char *origin =
        python_read_text(objects, python_field(objects, signature->options, "fun_sourceinfo"));
    if (!origin || !read_arrays(objects, signature, python_local(objects, call->runner, "p"))) {
        signature_free(signature);
        return NULL;
    }
    signature->is_primitive = strstr(origin, "jax/_src/dispatch.py");
    signature->name = g_strndup(origin, strcspn(origin, " "));
    signature->key = g_strdup_printf("%u %s", signature->is_primitive ? call->callers : 0, origin);
    signature->bytes += 2 * strlen(origin) + 512;
    read_statics(objects, signature, call->runner);
    read_shardings(objects, signature, call->compiler);
    return signature;
}

/* Of a long text, the part around where it first differs from another. */
static char *excerpt(const char *text, const char *other)
{
    const char *at = text;

    if (g_utf8_strlen(text, -1) <= SHOWN_CHARACTERS)
        return g_strdup(text);
    while (*at && *at == other[at - text])
        at++;

    glong first = MAX(g_utf8_strlen(text, at - text) - SHOWN_CONTEXT, 0);
    glong last = MIN(first + SHOWN_CHARACTERS, g_utf8_strlen(text, -1));
    g_autofree char *part = g_utf8_substring(text, first, last);
    return g_strconcat(first ? "…" : "", part, last < g_utf8_strlen(text, -1) ? "…" : "", NULL);
}

/* JAX's cache keeps a static argument alive, so one at the same address is the same object. A
 * change within it means nothing to JAX, unless its class has __hash__. */
static bool has_changed(const struct item *before, const struct item *now, bool within)
{
    return g_str_equal(before->name, now->name) && !g_str_equal(before->text, now->text) &&
           (now->object && now->object == before->object) == within;
}

static guint count_changes(const GArray *before, const GArray *now, bool within, guint *first)
{
    guint count = 0;

    for (guint i = now->len; before->len == now->len && i-- > 0;) {
        if (has_changed(item_at(before, i), item_at(now, i), within)) {
            *first = i;
            count++;
        }
    }
    return count;
}

/* Puts its type in the place of each string, and says which differ from those of `earlier`. */
static char *hide_strings(const char *text, const char *earlier)
{
    GString *hidden = g_string_new(NULL);
    struct literal now;
    struct literal before;

    for (; literal_find(text, &now); text = now.end) {
        bool has_pair = earlier && literal_find(earlier, &before);
        bool differs = has_pair && (now.size != before.size ||
                                    memcmp(now.contents, before.contents, now.size) != 0);

        g_string_append_len(hidden, text, now.begin - text);
        g_string_append(hidden, differs ? "<another str>" : "<str>");
        earlier = has_pair ? before.end : NULL;
    }
    return g_string_free(g_string_append(hidden, text), false);
}

/* "name changed: old -> new", for the first of `count` that differ. */
static char *describe_change(const char *name, const char *before, const char *now, guint count)
{
    g_autofree char *old = excerpt(before, now);
    g_autofree char *new = excerpt(now, before);
    g_autofree char *more = count > 1 ? g_strdup_printf(", and %u more", count - 1) : g_strdup("");

    return g_strdup_printf("%.200s changed: %s -> %s%s", name, old, new, more);
}

static char *find_change(const GArray *before, const GArray *now, guint *first)
{
    guint count = count_changes(before, now, false, first);

    return count ? describe_change(item_at(now, *first)->name, item_at(before, *first)->text,
                                   item_at(now, *first)->text, count)
                 : NULL;
}

static const char *find_missing(const GArray *items, const GArray *from)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < from->len; i++)
        g_hash_table_add(known, item_at(from, i)->name);
    for (guint i = 0; i < items->len; i++)
        if (!g_hash_table_contains(known, item_at(items, i)->name))
            return item_at(items, i)->name;
    return NULL;
}

static const char *compare_arrays(const GArray *before, const GArray *now, char **reason)
{
    const char *gone = find_missing(before, now);
    const char *added = find_missing(now, before);
    guint at = 0;
    g_autofree char *change = find_change(before, now, &at);

    if (gone || added) {
        *reason =
            g_strdup_printf("the structure of its arguments changed: %.200s%s%s%.200s%s",
                            gone ? gone : "", gone ? " is gone" : "", gone && added ? ", and " : "",
                            added ? added : "", added ? " is new" : "");
        return CAUSE_STRUCTURE;
    }
    if (!change)
        return NULL;

    const char *old = item_at(before, at)->text;
    const char *new = item_at(now, at)->text;
    bool is_shape = g_strcmp0(strchr(old, '['), strchr(new, '[')) != 0;
    bool is_weakness = g_str_equal(old + (*old == '~'), new + (*new == '~'));
    *reason = g_strdup_printf("the %s of its argument %s",
                              is_shape      ? "shape"
                              : is_weakness ? "weak type (~)"
                                            : "dtype",
                              change);
    return is_shape ? CAUSE_SHAPE : CAUSE_TYPE;
}

static bool compare_shardings(const GArray *before, const GArray *now, char **reason)
{
    g_autofree char *change = find_change(before, now, &(guint){0});

    *reason = change ? g_strconcat("the sharding of its argument ", change, NULL) : NULL;
    return change;
}

static bool compare_statics(const GArray *before, const GArray *now, bool within,
                            struct reason *reason)
{
    guint first = 0;
    guint count = count_changes(before, now, within, &first);

    if (!count)
        return false;

    const char *old = item_at(before, first)->text;
    const char *new = item_at(now, first)->text;
    g_autofree char *name = g_strconcat("its static argument ", item_at(now, first)->name, NULL);
    g_autofree char *public_old = hide_strings(old, NULL);
    g_autofree char *public_new = hide_strings(new, old);
    reason->text = describe_change(name, old, new, count);
    reason->public_text = describe_change(name, public_old, public_new, count);
    return true;
}

static const char *blame_function(const struct signature *now, char **reason)
{
    static const char *const callers[] = {"scan", "while", "cond", NULL};
    bool is_body = now->is_primitive && g_strv_contains(callers, now->name);

    *reason =
        g_strdup(is_body             ? "the function that was passed to it is a new object"
                 : now->is_primitive ? "this op outside jit had new parameters, such as a size"
                                     : "the function is a new object");
    return is_body || !now->is_primitive ? CAUSE_FUNCTION : CAUSE_SHAPE;
}

/* JAX tells such objects apart by their identity, unless they have __eq__. */
static bool find_new_object(const GArray *before, const GArray *now, char **reason)
{
    for (guint i = 0; before->len == now->len && i < now->len; i++) {
        const struct item *item = item_at(now, i);

        if (item->object != item_at(before, i)->object && strpbrk(item->text, "(<")) {
            *reason = g_strdup_printf("its static argument %.200s is a new object, though what can "
                                      "be read of it is the same",
                                      item->name);
            return true;
        }
    }
    return false;
}

/* A function that was made anew may have the address of the last one. It has been jitted anew too,
 * which by itself would not have compiled it again. Even that can lie where the last one did. */
static const char *explain(const struct signature *before, const struct signature *now,
                           struct reason *reason)
{
    bool is_new = before->function != now->function;
    const char *cause;

    if (is_new && !now->is_primitive)
        return blame_function(now, &reason->text);
    if (compare_statics(before->statics, now->statics, false, reason))
        return CAUSE_STATIC;
    if ((cause = compare_arrays(before->arrays, now->arrays, &reason->text)))
        return cause;
    if (compare_shardings(before->shardings, now->shardings, &reason->text))
        return CAUSE_SHARDING;
    if (find_new_object(before->statics, now->statics, &reason->text) ||
        compare_statics(before->statics, now->statics, true, reason))
        return CAUSE_STATIC;
    if (is_new || before->options != now->options)
        return blame_function(now, &reason->text);
    if (before->frees == now->frees)
        return NULL;
    reason->text = g_strdup("the function is a new object, or JAX's caches were cleared");
    return CAUSE_FUNCTION;
}

static bool differ(const GArray *a, const GArray *b)
{
    return a->len != b->len || count_changes(a, b, false, &(guint){0}) || find_missing(a, b);
}

/* A loop may call one function in a few ways, such as with train=True and with train=False. What
 * keeps it compiling is how a call differs from the earlier one that is most like it. */
static const struct signature *find_likest(const GPtrArray *calls, const struct signature *now)
{
    const struct signature *likest = NULL;
    unsigned least = UINT_MAX;

    for (guint i = 0; calls && i < calls->len; i++) {
        const struct signature *call = calls->pdata[i];
        unsigned distance =
            8U * (call->function != now->function) + 4U * differ(call->statics, now->statics) +
            2U * differ(call->arrays, now->arrays) + differ(call->shardings, now->shardings);

        likest = distance <= least ? call : likest;
        least = MIN(least, distance);
    }
    return likest;
}

const char *signatures_compare(struct signatures *signatures, struct signature *now,
                               struct reason *reason)
{
    GPtrArray *calls = g_hash_table_lookup(signatures->calls, now->key);
    const struct signature *before = find_likest(calls, now);
    const char *cause = before ? explain(before, now, reason) : NULL;

    signatures->bytes += now->bytes;
    while (calls && calls->len && (calls->len >= MAX_KEPT || signatures->bytes > MAX_BYTES)) {
        signatures->bytes -= ((const struct signature *)calls->pdata[0])->bytes;
        g_ptr_array_remove_index(calls, 0);
    }
    if (signatures->bytes > MAX_BYTES) {
        g_hash_table_remove_all(signatures->calls);
        signatures->bytes = now->bytes;
        calls = NULL;
    }
    if (!calls)
        g_hash_table_insert(signatures->calls, g_strdup(now->key),
                            calls = g_ptr_array_new_with_free_func((GDestroyNotify)signature_free));
    g_ptr_array_add(calls, now);
    return cause;
}
