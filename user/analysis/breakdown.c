#include "analysis/breakdown.h"

#include <string.h>

#include "analysis/counts.h"
#include "model/classes.h"
#include "model/scopes.h"

struct breakdown {
    struct count runs; /* of the cost that is being split */
    bool only_queues;  /* eager ops have their work on a GPU */
    GPtrArray *rows;
    GHashTable *by_key;
    GHashTable *keys; /* for rows that no one pointer identifies */
};

static void free_row(void *data)
{
    struct cost_row *row = data;

    g_clear_pointer(&row->ops, g_ptr_array_unref);
    g_free(row->by_device);
    g_free(row->name);
    g_free(row);
}

const void *breakdown_key(struct breakdown *breakdown, char *text)
{
    const char *known = g_hash_table_lookup(breakdown->keys, text);

    if (!known)
        g_hash_table_add(breakdown->keys, text);
    else
        g_free(text);
    return known ? known : text;
}

struct cost_row *breakdown_row(struct breakdown *breakdown, const void *key, const char *name)
{
    struct cost_row *row = g_hash_table_lookup(breakdown->by_key, key);

    if (!row) {
        row = NEW(struct cost_row, .name = g_strdup(name), .order = breakdown->rows->len,
                  .role = ROLE_OP);
        g_hash_table_insert(breakdown->by_key, (void *)key, row);
        g_ptr_array_add(breakdown->rows, row);
    }
    return row;
}

/* The time of an op's work itself, which is not that of queueing it. */
static uint64_t work_ns(const struct breakdown *breakdown, const struct tally_cost *cost)
{
    return cost->gpu_ns +
           (breakdown->only_queues && cost->op && cost->op->eager ? 0 : cost->cpu_ns);
}

void breakdown_charge(const struct breakdown *breakdown, struct cost_row *row,
                      const struct tally_cost *cost, double part, bool shared)
{
    row->samples += cost->samples;
    row->inferred += cost->inferred;
    row->cpu_ns += cost->cpu_ns;
    row->gpu_count += cost->gpu_count;
    row->gpu_ns += cost->gpu_ns;
    row->gpu_runs += cost->gpu_runs;
    row->copied_bytes += cost->copied_bytes;
    if (cost->device && !row->by_device)
        row->by_device = g_new0(struct device_times, 1);
    if (cost->device)
        row->by_device->ns[cost->device->number] += whole_number(part * (double)cost->gpu_ns);
    count_add(&row->runs, &(struct count){cost->gpu_runs, cost->gpu_runs, cost->gpu_runs,
                                          cost->gpu_runs, cost->gpu_runs > 0});
    row->apportioned_ns += part * (double)cost->cpu_ns;
    row->apportioned_gpu_ns += part * (double)cost->gpu_ns;
    row->shared_ns += shared ? work_ns(breakdown, cost) : 0;
    row->op_ns += cost->op ? cost->cpu_ns : 0;
    row->shared |= shared;
    if (cost->op && cost->op->is_inherited)
        row->inherited_ns += part * (double)work_ns(breakdown, cost);
    if (!cost->process)
        return;

    count_add(&row->runs, &breakdown->runs);
    if (cost->runs)
        row->wall_ns += whole_number((double)cost->wall_ns / (double)cost->runs *
                                     (double)breakdown->runs.value);
    row->scaled |= cost->process->has_op_gaps;
}

void breakdown_charge_role(struct breakdown *breakdown, const struct tally_cost *cost)
{
    struct cost_row *row = breakdown_row(breakdown, role_name(cost->role), role_name(cost->role));

    row->role = cost->role;
    breakdown_charge(breakdown, row, cost, 1, false);
}

/* Two processes that run one program define its ops twice. */
static const void *op_key(struct breakdown *breakdown, const struct op *op)
{
    return breakdown_key(breakdown,
                         g_strdup_printf("%g %p %p %p %p %p", op->flops, (const void *)op->shape,
                                         (const void *)op->operand_shapes, (const void *)op->frame,
                                         (const void *)op->scope, (const void *)op->op_name));
}

/* A part with no line of the user's inside the jitted function goes to the line that launched it.
 */
static const struct source *line_of_part(const struct op_part *part, const struct tally_cost *cost)
{
    const struct source *own = part->source;

    if (cost->is_called_back)
        return cost->source;
    if (!cost->source || !own)
        return own ? own : cost->source;
    return (own->rank == RANK_LIBRARY && cost->source->rank > RANK_LIBRARY) ||
                   (part->is_call_site && cost->source->rank >= own->rank)
               ? cost->source
               : own;
}

static void split_by_op(struct breakdown *breakdown, const struct tally_cost *cost)
{
    if (!cost->op) {
        breakdown_charge_role(breakdown, cost);
        return;
    }

    struct cost_row *row = breakdown_row(breakdown, op_key(breakdown, cost->op), cost->op->name);
    row->op = cost->op;

    const struct op_part *heaviest = &g_array_index(cost->op->parts, struct op_part, 0);
    if (line_of_part(heaviest, cost) != heaviest->source &&
        (!row->source || cost->cpu_ns + cost->gpu_ns > row->cpu_ns + row->gpu_ns))
        row->source = cost->source;
    breakdown_charge(breakdown, row, cost, 1, false);
    row->shared = cost->op->scopes->len > 1;
}

void breakdown_charge_parts(const struct breakdown *breakdown, struct cost_row *row,
                            const struct tally_cost *cost, part_locator *locate)
{
    double time = (double)work_ns(breakdown, cost);
    double within = 0;
    bool shared = false;
    bool has_backward = false;

    EACH_ITEM (const struct op_part, part, cost->op->parts) {
        enum part_place place = locate(row, cost->op, part);
        bool is_backward = scope_is_backward(part->scope);

        if (place == PART_OUTSIDE) {
            shared = true;
            continue;
        }
        within += part->share;
        has_backward |= is_backward;
        row->backward_ns += is_backward ? part->share * time : 0;
        row->self_ns += place == PART_OWN ? part->share * time : 0;
    }
    row->whole_backward_ns += has_backward ? work_ns(breakdown, cost) : 0;
    breakdown_charge(breakdown, row, cost, shared ? within : 1, shared);
}

static enum part_place locate_in_scope(const struct cost_row *row, const struct op *op,
                                       const struct op_part *part)
{
    if (part->scope == row->scope)
        return PART_OWN;
    return scope_is_within(part->scope, row->scope) ? PART_INSIDE : PART_OUTSIDE;
}

static void charge_scope(struct breakdown *breakdown, const struct tally_cost *cost,
                         const struct stack *scope)
{
    struct cost_row *row = breakdown_row(breakdown, scope, NULL);

    if (!row->name) {
        row->name = scope_path(row->scope = scope);
        row->class = classes_find(cost->op, scope->depth);
    }
    breakdown_charge_parts(breakdown, row, cost, locate_in_scope);
}

static void split_by_scope(struct breakdown *breakdown, const struct tally_cost *cost)
{
    g_autoptr(GHashTable) charged = g_hash_table_new(NULL, NULL);

    if (!cost->op)
        breakdown_charge_role(breakdown, cost);
    for (size_t i = 0; cost->op && !cost_is_counted_twice(cost) && i < cost->op->scopes->len; i++)
        for (const struct stack *scope = cost->op->scopes->pdata[i];
             scope && g_hash_table_add(charged, (void *)scope); scope = scope->parent)
            charge_scope(breakdown, cost, scope);
}

static void charge_source(struct breakdown *breakdown, const struct tally_cost *cost,
                          const struct source *source)
{
    static const char no_line[] = "ops with no line";
    struct cost_row *row = source ? breakdown_row(breakdown, source, source->name)
                                  : breakdown_row(breakdown, no_line, no_line);
    double own = 0;
    bool shared = false;

    for (size_t i = 0; cost->op && i < cost->op->parts->len; i++) {
        const struct op_part *part = &g_array_index(cost->op->parts, struct op_part, i);

        if (line_of_part(part, cost) != source) {
            shared = true;
            continue;
        }
        own += part->share;
        if (part->source != source && !cost->op->is_inherited && !cost->is_called_back)
            row->inherited_ns += part->share * (double)work_ns(breakdown, cost);
    }
    row->source = source;
    breakdown_charge(breakdown, row, cost, shared ? own : 1, shared);
}

static void split_by_source(struct breakdown *breakdown, const struct tally_cost *cost)
{
    g_autoptr(GHashTable) charged = g_hash_table_new(NULL, NULL);

    if (!cost->op && cost->source)
        charge_source(breakdown, cost, cost->source);
    else if (!cost->op)
        breakdown_charge_role(breakdown, cost);

    for (size_t i = 0; cost->op && !cost_is_counted_twice(cost) && i < cost->op->parts->len; i++) {
        const struct source *source =
            line_of_part(&g_array_index(cost->op->parts, struct op_part, i), cost);

        if (g_hash_table_add(charged, (void *)source))
            charge_source(breakdown, cost, source);
    }
}

static int compare_costs(const struct cost_row *a, const struct cost_row *b)
{
    if (a->apportioned_gpu_ns != b->apportioned_gpu_ns)
        return LARGER_FIRST(a->apportioned_gpu_ns, b->apportioned_gpu_ns);
    if (a->apportioned_ns != b->apportioned_ns)
        return LARGER_FIRST(a->apportioned_ns, b->apportioned_ns);
    if (a->wall_ns != b->wall_ns)
        return LARGER_FIRST(a->wall_ns, b->wall_ns);
    return g_str_equal(a->name, b->name) ? SMALLER_FIRST(a->order, b->order)
                                         : strcmp(a->name, b->name);
}

/* Two rows are in the order of their ancestors that are siblings. */
static int compare_in_tree(const void *left, const void *right, void *by_key)
{
    const struct cost_row *a = *(struct cost_row *const *)left;
    const struct cost_row *b = *(struct cost_row *const *)right;
    int by_depth = (int)cost_row_depth(a) - (int)cost_row_depth(b);

    while (cost_row_depth(a) != cost_row_depth(b) ||
           (cost_row_depth(a) > 1 && a->scope->parent != b->scope->parent)) {
        const struct cost_row **deeper = cost_row_depth(a) > cost_row_depth(b) ? &a : &b;

        *deeper = g_hash_table_lookup(by_key, (*deeper)->scope->parent);
    }
    return a == b ? by_depth : compare_costs(a, b);
}

void breakdown_split(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows,
                     splitter *add)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct breakdown breakdown = {.rows = rows, .by_key = by_key, .keys = keys};

    g_ptr_array_set_free_func(rows, free_row);
    EACH (const struct process, process, timeline->processes)
        breakdown.only_queues |= process->queues_eager_ops;
    EACH (const struct tally_cost, cost, tally->costs) {
        breakdown.runs = cost->process ? count_runs(tally, cost) : (struct count){0};
        add(&breakdown, cost);
    }
    EACH (struct cost_row, row, rows) {
        row->share = row->apportioned_ns / (double)MAX(timeline->quality.sampled_ns, 1);
        row->gpu_share = row->apportioned_gpu_ns / (double)MAX(timeline->quality.gpu_ns, 1);
        if (row->by_device)
            row->by_device->is_one_of_several = timeline->gpus->len > 1;
    }
    g_ptr_array_sort_with_data(rows, compare_in_tree, by_key);
}

void breakdown_by_op(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows)
{
    breakdown_split(timeline, tally, rows, split_by_op);
}

void breakdown_drop_empty(GPtrArray *rows)
{
    for (guint i = rows->len; i-- > 0;) {
        const struct cost_row *row = rows->pdata[i];

        if (row->cpu_ns + row->gpu_ns == 0)
            g_ptr_array_remove_index(rows, i);
    }
}

void breakdown_by_scope(const struct timeline *timeline, const struct tally *tally, GPtrArray *rows)
{
    breakdown_split(timeline, tally, rows, split_by_scope);
    breakdown_drop_empty(rows);
}

void breakdown_by_source(const struct timeline *timeline, const struct tally *tally,
                         GPtrArray *rows)
{
    breakdown_split(timeline, tally, rows, split_by_source);
    breakdown_drop_empty(rows);
}
