#include "analysis/totals.h"

#include <string.h>

#include "analysis/counts.h"

static double weight_of(const struct tally_row *row)
{
    return (double)(row->wall_ns + row->sampled_ns > 0 ? row->wall_ns + row->sampled_ns
                                                       : row->op_cpu_ns);
}

static int compare_rows(const void *left, const void *right)
{
    const struct tally_row *a = *(struct tally_row *const *)left;
    const struct tally_row *b = *(struct tally_row *const *)right;

    if (a->gpu_ns != b->gpu_ns)
        return a->gpu_ns > b->gpu_ns ? -1 : 1;
    if (weight_of(a) != weight_of(b))
        return weight_of(a) > weight_of(b) ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void merge(struct tally_row *sum, const struct tally_row *part)
{
    struct count launches = part->kind == SPAN_EXECUTION ? count_launches(part) : (struct count){0};
    struct count spans = count_spans(part);

    sum->wall_ns += part->wall_ns;
    sum->own_cpu_ns += part->own_cpu_ns;
    sum->sampled_ns += part->sampled_ns;
    count_add(&sum->launches, &launches);
    count_add(&sum->spans, &spans);
    sum->observed += part->observed;
    sum->whole += part->whole;
    sum->truncated += part->truncated;
    sum->whole_ns += part->whole_ns;
    sum->max_ns = MAX(sum->max_ns, part->max_ns);
    sum->op_cpu_ns += part->op_cpu_ns;
    sum->gpu_ns += part->gpu_ns;
    for (size_t i = 0; part->by_device && i < MAX_GPUS; i++)
        sum->by_device->ns[i] += part->by_device->ns[i];
    sum->lacks_cpu_time |= part->process && part->process->is_imported;
    sum->is_scope |= part->is_scope;
    sum->guessed |= part->guessed;
    sum->has_gaps |= spans.most > spans.observed || !spans.is_known;
}

/* A counter names all the modules that share it, and those that are new, whether or not they ran.
 */
static bool has_run(const struct tally_row *row)
{
    return row->kind != SPAN_EXECUTION || row->whole || row->truncated || row->op_cpu_ns ||
           row->gpu_ns || row->observed || count_launches(row).value;
}

/* One block, with a module's times by device at its end. */
static struct tally_row *new_sum(const struct tally *tally, const struct tally_row *part)
{
    bool is_module = part->kind == SPAN_EXECUTION;
    struct tally_row *sum = g_malloc0(sizeof(*sum) + (is_module ? sizeof(*sum->by_device) : 0));

    *sum = (struct tally_row){.name = part->name, .kind = part->kind, .idle = part->idle};
    if (is_module) {
        sum->plan = plan_log_find(tally->plans, NULL, part->name);
        sum->by_device = (struct device_times *)(sum + 1);
        sum->by_device->is_one_of_several = tally->has_several_gpus;
    }
    return sum;
}

void totals_list(const struct tally *tally, enum span_kind kind, GPtrArray *rows)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(g_str_hash, g_str_equal);

    EACH_VALUE (const struct tally_row, part, tally->rows) {
        if (part->kind != kind || !has_run(part))
            continue;

        struct tally_row *sum = g_hash_table_lookup(sums, part->name);
        if (!sum) {
            sum = new_sum(tally, part);
            g_hash_table_insert(sums, (char *)sum->name, sum);
            g_ptr_array_add(rows, sum);
        }
        merge(sum, part);
    }
    g_ptr_array_sort(rows, compare_rows);
}
