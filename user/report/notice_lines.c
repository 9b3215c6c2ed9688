#include "report/notice_lines.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define OPS "op op-type scope class source kernel "
#define SAMPLED OPS "function tree step wait "
#define SPANS "module annotation step idle rank "
#define GPU OPS "module step idle "
#define MEMORY "memory buffer "

/* Which views a notice bears on. The first row that has its kind counts, if that has its group or
 * none. A notice that has no row, as one about the capture as a whole, bears on every view. */
static const struct bearing {
    const char *kinds;
    const char *group;
    const char *views;
} bearings[] = {
    {"partly_probed", "launches", "module op op-type step idle rank"},
    {"partly_probed", "annotations", "annotation"},
    {"partly_probed", "scheduling", "thread annotation idle"},
    {"partly_probed", "waits", "function tree source step wait thread"},
    {"partly_probed", "the starts of annotations", "annotation step rank"},
    {"partly_probed", "collectives", "rank step"},
    {"partly_probed", "compiles", "compile"},
    {"partly_probed", "pool tasks", OPS "module"},
    {"partly_probed", "ops", "op op-type"},
    {"partly_probed", "shapes", "op"},
    {"partly_probed", "backward passes", "op scope class source"},
    {"partly_probed", "autograd nodes", "op scope class source"},
    {"partly_probed", "allocations", "memory"},
    {"partly_probed", "GPU launches", "module idle"},
    {"partly_probed", "GPU ops", OPS},
    {"partly_probed", "CUDA calls", "idle"},
    {"partly_probed", NULL, "annotation"}, /* --probe, its exceptions, and NVTX */

    {"lost_samples partly_sampled code_limit", NULL, SAMPLED "module thread idle"},
    {"no_python_frames deep_stacks too_many_threads user_code_not_found", NULL,
     SAMPLED MEMORY "compile idle rank"},
    {"stolen_time process_halted", NULL, SAMPLED SPANS "thread compile"},
    {"late_forks span_begun_before", NULL, SPANS},
    {"forks_often", NULL, SPANS "compile op op-type"},
    {"no_collections step_not_found", NULL, "step"},
    {"function_not_probed library_not_loaded", NULL, "annotation"},
    {"no_annotations traced_annotation", NULL, "annotation step"},
    {"compilation_begun_before", NULL, "compile step"},
    {"recompile_limit", NULL, OPS "compile step"},
    {"execution_begun_before unnamed_launches unnamed_executions unknown_back_end", NULL,
     "module op op-type step"},
    {"no_ops inferred_ops unattributed", NULL, OPS "module"},
    {"module_not_found module_unreadable no_shapes persistent_cache too_many_scopes no_scope", NULL,
     "op scope class source buffer"},
    {"unnamed_ops hlo_not_fetched hlo_missing hlo_damaged flight_hlo_missing", NULL, "op op-type"},
    {"ops_not_drawn wrong_correlations", NULL, ""}, /* these are about the traces */

    {"no_gpu_time no_gpu_support no_cuda plugin_feature_missing helper_failed cupti_failed "
     "cupti_gave_way cupti_cost gpu_activity_paused gpu_activity_cut no_gpu_work_ended "
     "lost_gpu_records gpu_work_queued_before plugin_profiler_cost plugin_profiler_failed "
     "plugin_profiler_gave_way plugin_piece_lost nvtx_tool",
     NULL, GPU},
    {"torch_on_gpu", NULL, GPU "memory"},
    {"late_gpu_endings", NULL, "module step"},
    {"too_many_kernel_names", NULL, "kernel annotation"},
    {"gpu_time_without_module gpu_time_without_op gpu_time_without_line gpu_time_inferred "
     "graphs_kept",
     NULL, OPS},
    {"collectives_rebuilt", NULL, "rank step"},

    {"no_memory_data arrays_not_read", NULL, MEMORY},
    {"arrays_without_lines arrays_by_shape snapshot_failed no_allocator "
     "allocations_not_followed snapshots_put_off",
     NULL, "memory"},
};

static bool has_word(const char *words, const char *word)
{
    g_auto(GStrv) list = g_strsplit(words, " ", -1);

    return g_strv_contains((const char *const *)list, word);
}

static bool bears_on(const struct record *notice, const char *view)
{
    for (const struct bearing *row = bearings; row < bearings + G_N_ELEMENTS(bearings); row++)
        if (has_word(row->kinds, notice_kind(notice)) &&
            (!row->group || g_str_equal(row->group, notice_field(notice, "group"))))
            return has_word(row->views, view);
    return true;
}

/* The set outlasts one report, because --split prints several that share notices. */
bool notice_is_unsaid(const struct record *notice)
{
    static GHashTable *said;

    if (!said)
        said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return g_hash_table_add(said, g_strdup(notice_text(notice)));
}

/* Notices of one sort differ only in their process or capture. In brief, all those of one kind and
 * cause are a sort, whatever they name. */
static char *sort_of(const struct record *notice, bool in_brief)
{
    if (in_brief && !notice_is(notice, "other"))
        return g_strconcat(notice_kind(notice), " ", notice_field(notice, "cause"), NULL);

    GString *text = g_string_new(notice_text(notice));
    if (*notice_field(notice, "pid"))
        g_string_replace(text, notice_field(notice, "pid"), "", 0);
    return g_string_free(text, false);
}

/* Takes over `text`. An empty line comes before the first. */
static void print_line(char *text, bool *has_begun)
{
    g_autofree char *own = text;
    g_autofree char *safe = text_for_terminal(own);

    printf("%s%s\n", *has_begun ? "" : "\n", safe);
    *has_begun = true;
}

/* Returns whether it printed anything. */
static bool print_sorts(const GPtrArray *notices, bool in_brief)
{
    g_autoptr(GHashTable) sorts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool has_begun = false;
    size_t alike = 0;

    for (size_t i = 0; i < notices->len; i++) {
        const struct record *notice = notices->pdata[i];

        if (!notice_is_unsaid(notice))
            continue;
        if (g_hash_table_add(sorts, sort_of(notice, in_brief)))
            print_line(g_strconcat("Notice: ", notice_text(notice), NULL), &has_begun);
        else
            alike++;
    }
    if (alike)
        printf("... and %zu more like these (--json)\n", alike);
    return has_begun;
}

static void print_bearing(const GPtrArray *notices, const char *view, bool in_brief)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();

    for (size_t i = 0; i < notices->len; i++)
        if (bears_on(notices->pdata[i], view))
            g_ptr_array_add(shown, notices->pdata[i]);
    print_sorts(shown, in_brief);
}

void notices_print_for_view(const GPtrArray *notices, const char *view)
{
    print_bearing(notices, view, false);
}

void notices_print_for_ranks(const GPtrArray *notices)
{
    print_bearing(notices, "rank", true);
}

/* The governor's gaps, which most recordings have, share one line. */
void notices_print_in_brief(const GPtrArray *notices, bool has_printed_recorded)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    g_autoptr(GString) gaps = g_string_new(NULL);
    size_t recorded = 0;

    for (size_t i = 0; i < notices->len; i++) {
        const struct record *notice = notices->pdata[i];

        if (has_printed_recorded && notice->notice.is_recorded)
            recorded++;
        else if (!notice_is(notice, "partly_probed"))
            g_ptr_array_add(shown, notices->pdata[i]);
        else if (notice_is_unsaid(notice))
            g_string_append_printf(gaps, "%s%s %.1f%%", gaps->len ? ", " : "",
                                   notice_field(notice, "group"),
                                   g_ascii_strtod(notice_field(notice, "percent"), NULL));
    }

    bool has_begun = print_sorts(shown, true);
    if (gaps->len)
        print_line(g_strconcat("Notice: to stay within --overhead, these were probed for only part "
                               "of the time (~ marks estimates): ",
                               gaps->str, NULL),
                   &has_begun);
    if (recorded)
        print_line(g_strdup_printf("The recording gave %zu notice%s as it ran, which `jitscope "
                                   "report` shows again.",
                                   recorded, plural(recorded)),
                   &has_begun);
}
