#include "record/source_collector.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "capture/python_frames.h"
#include "hlo.pb-c.h"
#include "target/user_files.h"

#define MAX_FILES 4096
#define MAX_PROCESSES 64
#define MAX_TEXT_BYTES (4U << 20)
#define MAX_HLO_BYTES (64U << 20)
#define PATIENCE (500 * NS_PER_MS)
#define LATIN_1_DECLARATION                                                                        \
    "^(.{0,200}\\n)?[ \\t]{0,200}#.{0,200}coding[:=][ \\t]?(latin|iso[-_]?8859)[-_]?1\\b"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    struct source_collector *collector;
    uint64_t pid;
    struct user_view *view;
    GPtrArray *paths;
};

struct source_collector {
    struct record_output output;
    struct record_output *next;
    source_ranker *rank;
    const void *context;
    GHashTable *ranks;    /* by path */
    GPtrArray *unclaimed; /* paths that no record of a process has followed yet */
    GPtrArray *readers;
    GByteArray *hlo; /* the pieces of a module so far; each module's come in a row */
    uint64_t time;
    size_t bytes;
};

static void free_reader(void *data)
{
    struct reader *reader = data;

    user_view_close(reader->view);
    g_ptr_array_unref(reader->paths);
    g_free(reader);
}

static struct reader *find_reader(struct source_collector *collector, uint64_t pid)
{
    for (size_t i = 0; i < collector->readers->len; i++)
        if (((struct reader *)collector->readers->pdata[i])->pid == pid)
            return collector->readers->pdata[i];

    struct user_view *view =
        collector->readers->len < MAX_PROCESSES ? user_view_open((pid_t)pid) : NULL;
    if (!view)
        return NULL;

    struct reader *reader = g_new(struct reader, 1);
    *reader = (struct reader){collector, pid, view, g_ptr_array_new()};
    g_ptr_array_add(collector->readers, reader);
    return reader;
}

/* A frame is defined just before the first record that uses it. 0 if this is no such record. */
static uint64_t user_of_frames(const struct record *record)
{
    switch (record->type) {
    case RECORD_OP:
        return record->op.pid;
    case RECORD_SAMPLE:
    case RECORD_WAIT:
    case RECORD_BEGIN:
    case RECORD_ARRAYS:
    case RECORD_BUFFER:
    case RECORD_EXHAUSTED:
    case RECORD_HLO:
        return record->fields[0];
    default:
        return 0;
    }
}

static void note_file(struct source_collector *collector, const char *path)
{
    if (*path != '/' || g_hash_table_size(collector->ranks) == MAX_FILES ||
        g_hash_table_contains(collector->ranks, path))
        return;

    unsigned rank = collector->rank(collector->context, path);
    if (!rank)
        return;

    char *copy = g_strdup(path);
    g_hash_table_insert(collector->ranks, copy, GUINT_TO_POINTER(rank));
    g_ptr_array_add(collector->unclaimed, copy);
}

/* No sample is ever in a GPU's ops, so only their module names the files that they are from. */
static void take_hlo(struct source_collector *collector, const struct record *record)
{
    GByteArray *hlo = collector->hlo;
    gsize size;

    if (record->hlo.offset == 0)
        g_byte_array_set_size(hlo, 0);
    if (!record->hlo.on_gpu || record->hlo.total > MAX_HLO_BYTES ||
        record->hlo.offset != hlo->len || hlo->len > record->hlo.total)
        return;

    g_autofree guchar *piece = g_base64_decode(record_string(record, 0), &size);
    if (g_byte_array_append(hlo, piece, (guint)size)->len != record->hlo.total)
        return;

    Hlo__Files *files = hlo__files__unpack(NULL, hlo->len, hlo->data);
    const Hlo__Files__Index *index = files && files->module ? files->module->frame_index : NULL;
    for (size_t i = 0; index && i < index->n_names; i++)
        if (python_frame_kind(index->names[i]) == FRAME_PYTHON)
            note_file(collector, index->names[i]);
    hlo__files__free_unpacked(files, NULL);
}

static void write_record(struct record_output *output, const struct record *record)
{
    struct source_collector *collector = (struct source_collector *)output;

    if (record->type == RECORD_FRAME && record->frame.kind == FRAME_PYTHON)
        note_file(collector, record_string(record, 1));
    if (record->type == RECORD_HLO)
        take_hlo(collector, record);
    if (collector->unclaimed->len && user_of_frames(record)) {
        struct reader *reader = find_reader(collector, user_of_frames(record));

        if (reader)
            g_ptr_array_extend(reader->paths, collector->unclaimed, NULL, NULL);
        for (size_t i = 0; !reader && i < collector->unclaimed->len; i++) /* another may name it */
            g_hash_table_remove(collector->ranks, collector->unclaimed->pdata[i]);
        g_ptr_array_set_size(collector->unclaimed, 0);
    }
    collector->time = record->type == RECORD_STOP ? record->time : collector->time;
    collector->next->write(collector->next, record);
}

static int flush(struct record_output *output)
{
    struct record_output *next = ((struct source_collector *)output)->next;

    return next->flush(next);
}

struct source_collector *source_collector_new(struct record_output *next, source_ranker *rank,
                                              const void *context)
{
    struct source_collector *collector = g_new(struct source_collector, 1);

    *collector =
        (struct source_collector){{write_record, flush},
                                  next,
                                  rank,
                                  context,
                                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                  g_ptr_array_new(),
                                  g_ptr_array_new_with_free_func(free_reader),
                                  g_byte_array_new()};
    return collector;
}

struct record_output *source_collector_output(struct source_collector *collector)
{
    return &collector->output;
}

/* Python ends a line at LF, at CRLF and at CR. One that does not fit in a string is taken in
 * pieces, since a page can blank a file's literals only if it has all of their quotes. */
static char *take_line(const char **text, bool *is_unfinished)
{
    size_t size = strcspn(*text, "\r\n");
    char *line = g_strndup(*text, MIN(size, RECORD_MAX_STRING_SIZE));

    *is_unfinished = size > RECORD_MAX_STRING_SIZE;
    *text += strlen(line);
    if (!*is_unfinished)
        *text += g_str_has_prefix(*text, "\r\n") ? 2 : **text != '\0';
    return line;
}

/* NULL unless the file says that it is in Latin-1. A static program cannot load iconv's modules. */
static char *convert_latin_1(const char *text)
{
    if (!g_regex_match_simple(LATIN_1_DECLARATION, text, G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return NULL;

    GString *converted = g_string_new(NULL);
    for (; *text; text++)
        g_string_append_unichar(converted, (guchar)*text);
    return g_string_free(converted, false);
}

/* A file that could not be read has one record, with no line. */
static void write_file(void *context, const char *path, const char *text, int code, bool is_newer)
{
    const struct reader *reader = context;
    struct source_collector *collector = reader->collector;
    struct record record = {RECORD_SOURCE, collector->time,
                            .source = {reader->pid, 1, is_newer, (uint64_t)code}};
    g_autofree char *converted = text ? convert_latin_1(text) : NULL;

    text = converted ? converted : text;
    if (text && collector->bytes + strlen(text) > MAX_TEXT_BYTES)
        record.source.error = EFBIG;
    if (record.source.error)
        text = "";
    else if (g_str_has_prefix(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    collector->bytes += strlen(text);
    do {
        g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
        bool is_unfinished = false;

        g_ptr_array_add(strings, g_strdup(path));
        while (*text && strings->len < RECORD_MAX_STRINGS && !is_unfinished)
            g_ptr_array_add(strings, take_line(&text, &is_unfinished));
        record.strings = (const char *const *)strings->pdata;
        record.string_count = strings->len;
        collector->next->write(collector->next, &record);
        record.source.first_line += strings->len - 1 - is_unfinished;
        record.source.continues = is_unfinished;
    } while (*text);
}

static int compare_ranks(const void *left, const void *right, void *ranks)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(ranks, *(char *const *)right)) -
           GPOINTER_TO_INT(g_hash_table_lookup(ranks, *(char *const *)left));
}

void source_collector_finish(struct source_collector *collector)
{
    uint64_t deadline = clock_now() + PATIENCE;

    for (size_t i = 0; collector->time && i < collector->readers->len; i++) {
        struct reader *reader = collector->readers->pdata[i];

        g_ptr_array_sort_with_data(reader->paths, compare_ranks, collector->ranks);
        user_view_read(reader->view, reader->paths, deadline, write_file, reader);
    }
    g_ptr_array_unref(collector->readers);
    g_byte_array_unref(collector->hlo);
    g_ptr_array_unref(collector->unclaimed);
    g_hash_table_unref(collector->ranks);
    g_free(collector);
}
