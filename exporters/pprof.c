/* The pprof exporter: CPU time by path and thread. */
#include <errno.h>
#include <unistd.h>

#include <zlib.h>

#include "exporter.h"
#include "interner.h"
#include "pprof.pb-c.h"
#include "wire.h"

#define ONLY_MAPPING 1

struct total {
    const struct stack *path;
    const struct thread *thread;
    const struct op *op;
    int64_t values[2]; /* samples, and their time */
};

struct pprof {
    struct exporter exporter;
    const struct outdir *dir;
    GHashTable *totals;
    GPtrArray *in_order;
    struct interner strings;
    GHashTable *written_frames;
    GByteArray *out;
};

static guint hash_total(const void *data)
{
    const struct total *total = data;

    return total->path->id * 8191 + total->thread->index;
}

static gboolean totals_equal(const void *left, const void *right)
{
    const struct total *a = left;
    const struct total *b = right;

    return a->path == b->path && a->thread == b->thread;
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    struct pprof *pprof = (struct pprof *)sink;
    struct total key = {.path = sample->path, .thread = sample->thread, .op = sample->op};
    struct total *total = g_hash_table_lookup(pprof->totals, &key);

    if (!total) {
        total = g_memdup2(&key, sizeof(key));
        g_hash_table_add(pprof->totals, total);
        g_ptr_array_add(pprof->in_order, total);
    }
    total->values[0]++;
    total->values[1] += (int64_t)sample->period;
}

static int64_t string_index(struct pprof *pprof, const char *text)
{
    return (int64_t)interner_id(&pprof->strings, text) - 1;
}

static void put_frame(struct pprof *pprof, const struct frame *frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;

    function.id = line.function_id = location.id = frame->id;
    function.name = string_index(pprof, *frame->name ? frame->name : frame->label);
    function.file = string_index(pprof, frame->file);
    line.line = frame->line;
    location.mapping_id = ONLY_MAPPING;
    location.line = &line;
    part.functions = (Pprof__Function *[]){&function};
    part.locations = (Pprof__Location *[]){&location};
    part.n_functions = part.n_locations = 1;
    wire_put_fields(pprof->out, &part.base);
}

static void put_total(struct pprof *pprof, const struct timeline *timeline, struct total *total)
{
    const struct identity *identity = &total->thread->process->identity;
    g_autofree char *pid = g_strdup_printf("%u", total->thread->process->pid);
    const char *texts[][2] = {{"pid", pid},
                              {"thread", total->thread->name},
                              {"module", total->op ? total->op->module : ""},
                              {"host", timeline->host},
                              {"container", identity_container(identity)},
                              {"container_id", identity->container},
                              {"pod", identity->pod},
                              {"namespace", identity->namespace}};
    Pprof__Label labels[G_N_ELEMENTS(texts)];
    Pprof__Label *label_list[G_N_ELEMENTS(texts)];
    uint64_t locations[MAX_STACK_DEPTH];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;

    for (const struct stack *at = total->path; at; at = at->parent) {
        if (g_hash_table_add(pprof->written_frames, (void *)at->frame))
            put_frame(pprof, at->frame);
        locations[sample.n_location_ids++] = at->frame->id;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        pprof__label__init(&labels[i]);
        labels[i].key = string_index(pprof, texts[i][0]);
        labels[i].text = string_index(pprof, texts[i][1]);
        if (labels[i].text)
            label_list[sample.n_labels++] = &labels[i];
    }
    sample.location_ids = locations;
    sample.labels = label_list;
    sample.values = total->values;
    sample.n_values = G_N_ELEMENTS(total->values);
    part.samples = (Pprof__Sample *[]){&sample};
    part.n_samples = 1;
    wire_put_fields(pprof->out, &part.base);
}

static void put_rest(struct pprof *pprof, const struct timeline *timeline)
{
    g_autofree int64_t *comments = g_new(int64_t, timeline->notices->len);
    Pprof__ValueType count = PPROF__VALUE_TYPE__INIT;
    Pprof__ValueType cpu = PPROF__VALUE_TYPE__INIT;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    Pprof__Profile rest = PPROF__PROFILE__INIT;

    count.type = string_index(pprof, "samples");
    count.unit = string_index(pprof, "count");
    cpu.type = string_index(pprof, "cpu");
    cpu.unit = string_index(pprof, "nanoseconds");
    rest.sample_types = (Pprof__ValueType *[]){&count, &cpu};
    rest.n_sample_types = 2;
    rest.period_type = &cpu;
    mapping.id = ONLY_MAPPING;
    mapping.has_functions = true; /* or pprof would look for the job's binaries */
    rest.mappings = (Pprof__Mapping *[]){&mapping};
    rest.n_mappings = 1;
    rest.has_time_nanos = rest.has_duration_nanos = rest.has_period = true;
    rest.time_nanos = (int64_t)timeline->unix_begin;
    rest.duration_nanos = (int64_t)(timeline->end - timeline->begin);
    rest.period = (int64_t)(timeline->quality.sampled_ns / MAX(timeline->quality.samples, 1));
    for (; rest.n_comments < timeline->notices->len; rest.n_comments++)
        comments[rest.n_comments] =
            string_index(pprof, notice_text(timeline->notices->pdata[rest.n_comments]));
    rest.comments = comments;
    rest.strings = (char **)pprof->strings.texts->pdata;
    rest.n_strings = pprof->strings.texts->len;
    wire_put_fields(pprof->out, &rest.base);
}

static bool write_file(struct pprof *pprof, const struct timeline *timeline, GError **error)
{
    FILE *file = outdir_begin(pprof->dir, PPROF_FILE_NAME, error);

    if (!file)
        return false;
    string_index(pprof, "");
    for (size_t i = 0; i < pprof->in_order->len; i++)
        put_total(pprof, timeline, pprof->in_order->pdata[i]);
    put_rest(pprof, timeline);

    gzFile packed = gzdopen(dup(fileno(file)), "w");
    bool written = packed && gzfwrite(pprof->out->data, pprof->out->len, 1, packed) == 1;
    if (gzclose(packed) != Z_OK || !written)
        written = outdir_fail(pprof->dir, PPROF_FILE_NAME, errno, error);
    return outdir_finish(pprof->dir, PPROF_FILE_NAME, file, written, error);
}

static bool finish(struct exporter *exporter, const struct timeline *timeline, GError **error)
{
    g_autofree struct pprof *pprof = (struct pprof *)exporter;
    bool written = timeline && write_file(pprof, timeline, error);

    g_hash_table_unref(pprof->totals);
    g_ptr_array_unref(pprof->in_order);
    interner_destroy(&pprof->strings);
    g_hash_table_unref(pprof->written_frames);
    g_byte_array_unref(pprof->out);
    return written;
}

struct exporter *pprof_exporter_new(const struct export_options *options, GError **error)
{
    struct pprof *pprof = g_new(struct pprof, 1);

    *pprof = (struct pprof){.exporter = {{.sample = on_sample}, finish},
                            .dir = options->dir,
                            .totals = g_hash_table_new(hash_total, totals_equal),
                            .in_order = g_ptr_array_new_with_free_func(g_free),
                            .written_frames = g_hash_table_new(NULL, NULL),
                            .out = g_byte_array_new()};
    interner_init(&pprof->strings);
    return &pprof->exporter;
}
