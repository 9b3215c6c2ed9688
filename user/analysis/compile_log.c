#include "analysis/compile_log.h"

#include <string.h>

#define MAX_ROWS 20000
#define MAX_BYTES (64U << 20)
#define ENTRY_BYTES 1024
#define CHANGES_IN_WORDS 3

struct compile_log {
    GPtrArray *rows;
    GHashTable *by_key;
    GHashTable *latest; /* a process and a function's name, to its last entry */
    size_t bytes;
};

static void free_entry(void *data)
{
    struct compile_entry *entry = data;

    g_array_unref(entry->changed);
    g_free(entry->arguments);
    g_free(entry->change);
    g_free(entry);
}

static void free_row(void *data)
{
    struct compile_row *row = data;

    g_ptr_array_unref(row->entries);
    g_free(row->function);
    g_free(row);
}

struct compile_log *compile_log_new(void)
{
    struct compile_log *log = g_new(struct compile_log, 1);

    *log = (struct compile_log){g_ptr_array_new_with_free_func(free_row),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return log;
}

void compile_log_free(struct compile_log *log)
{
    g_hash_table_unref(log->latest);
    g_hash_table_unref(log->by_key);
    g_ptr_array_unref(log->rows);
    g_free(log);
}

static struct compile_row *find_row(struct compile_log *log, const struct compilation *compilation)
{
    g_autofree char *key =
        g_strdup_printf("%p %p %s", (const void *)compilation->process,
                        (const void *)compilation->source, compilation->function);
    struct compile_row *row = g_hash_table_lookup(log->by_key, key);

    if (row || log->rows->len > MAX_ROWS)
        return row ? row : log->rows->pdata[MAX_ROWS];

    bool is_last = log->rows->len == MAX_ROWS;
    row = g_new(struct compile_row, 1);
    *row = (struct compile_row){compilation->process,
                                g_strdup(is_last ? "(all other functions)" : compilation->function),
                                is_last ? NULL : compilation->source,
                                .entries = g_ptr_array_new_with_free_func(free_entry)};
    g_ptr_array_add(log->rows, row);
    g_hash_table_insert(log->by_key, g_steal_pointer(&key), row);
    return row;
}

static char *compare(const char *earlier, char **now, struct compile_entry *entry)
{
    GArray *changed = entry->changed;
    if (!earlier || !now)
        return g_strdup("its arguments were not seen");

    g_auto(GStrv) before = g_strsplit(earlier, " ", -1);
    entry->cause = CHANGE_COUNT;
    if (g_strv_length(before) != g_strv_length(now))
        return g_strdup_printf("%u arguments became %u", g_strv_length(before), g_strv_length(now));

    GString *text = g_string_new(NULL);
    for (guint i = 0; now[i]; i++)
        if (strcmp(before[i], now[i]) != 0 &&
            g_array_append_val(changed, i)->len <= CHANGES_IN_WORDS)
            g_string_append_printf(text, "%sargument %u: %s -> %s", text->len ? ", " : "", i,
                                   before[i], now[i]);
    entry->cause = changed->len ? CHANGE_TYPE : CHANGE_NO_ARRAY;
    for (guint i = 0; now[i]; i++)
        if (g_strcmp0(strchr(before[i], '['), strchr(now[i], '[')) != 0)
            entry->cause = CHANGE_SHAPE;

    if (changed->len > CHANGES_IN_WORDS)
        g_string_append_printf(text, ", and %u more", changed->len - CHANGES_IN_WORDS);
    if (changed->len == 0)
        g_string_append(text, "the shapes and types are the same, so a static argument, a sharding "
                              "or the function object is new");
    return g_string_free(text, false);
}

void compile_log_add(struct compile_log *log, const struct compilation *compilation)
{
    struct compile_row *row = find_row(log, compilation);
    g_autofree char *key = g_strdup_printf("%p %s", (const void *)row->process, row->function);
    /* Any two lambdas have one name. */
    const struct compile_entry *earlier =
        row->entries->len       ? row->entries->pdata[row->entries->len - 1]
        : *row->function == '<' ? NULL
                                : g_hash_table_lookup(log->latest, key);

    row->count++;
    row->cache_hits += compilation->from_cache;
    row->repeats += earlier != NULL;
    row->tracing_ns += compilation->tracing_ns;
    row->lowering_ns += compilation->lowering_ns;
    row->xla_ns += compilation->xla_ns;
    if (log->bytes > MAX_BYTES)
        return;

    struct compile_entry *entry = g_new(struct compile_entry, 1);
    *entry = (struct compile_entry){compilation->end,
                                    compilation->tracing_ns,
                                    compilation->lowering_ns,
                                    compilation->xla_ns,
                                    compilation->from_cache,
                                    compilation->truncated,
                                    earlier != NULL,
                                    compilation->arguments ? g_strjoinv(" ", compilation->arguments)
                                                           : NULL,
                                    g_array_new(false, false, sizeof(guint))};
    entry->change = earlier ? compare(earlier->arguments, compilation->arguments, entry) : NULL;
    entry->begun_before = compilation->begun_before;
    log->bytes += ENTRY_BYTES + (entry->arguments ? 2 * strlen(entry->arguments) : 0);
    g_ptr_array_add(row->entries, entry);
    g_hash_table_insert(log->latest, g_steal_pointer(&key), entry);
}

static int compare_rows(const void *left, const void *right)
{
    uint64_t a = COMPILE_TOTAL(*(struct compile_row *const *)left);
    uint64_t b = COMPILE_TOTAL(*(struct compile_row *const *)right);

    return (a < b) - (a > b);
}

void compile_log_list(const struct compile_log *log, GPtrArray *rows)
{
    g_ptr_array_extend(rows, log->rows, NULL, NULL);
    g_ptr_array_sort(rows, compare_rows);
}
