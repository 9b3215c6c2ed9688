#include "replay/gpu/gpu_collectives.h"

#include <inttypes.h>
#include <string.h>

#include "replay/processes.h"

#define MAX_CALLS 200000 /* of one thread, whose launches have not come yet */
#define MAX_SITES 10000
#define MAX_RANKS (1U << 20)

struct timed_call {
    uint64_t time;
    struct collective_call call;
};

static guint hash_site(const void *data)
{
    const struct collective_site *site = data;

    return g_direct_hash(site->name) * 31 + g_direct_hash(site->group) * 8191 +
           g_direct_hash(site->source);
}

static gboolean sites_equal(const void *left, const void *right)
{
    const struct collective_site *a = left;
    const struct collective_site *b = right;

    return a->name == b->name && a->group == b->group && a->source == b->source &&
           a->ranks == b->ranks;
}

GHashTable *gpu_collectives_new_sites(void)
{
    return g_hash_table_new_full(hash_site, sites_equal, g_free, NULL);
}

static const struct collective_site *find_site(struct timeline *timeline,
                                               struct collective_site key)
{
    static const struct collective_site others = {.name = "(all other collectives)"};
    struct collective_site *site = g_hash_table_lookup(timeline->collective_sites, &key);

    if (!site && g_hash_table_size(timeline->collective_sites) < MAX_SITES)
        g_hash_table_add(timeline->collective_sites, site = g_memdup2(&key, sizeof(key)));
    return site ? site : &others;
}

static uint32_t name_meeting(const struct record *record)
{
    g_autofree char *text = g_strdup_printf("%" PRIx64 " %s %s", record->collective.group,
                                            record_string(record, 0), record_string(record, 1));
    uint64_t number = record->collective.number;

    /* Those of one group and name differ until their numbers wrap. */
    return number ? MAX(g_str_hash(text) * 2654435761U + (uint32_t)number, 1) : 0;
}

void gpu_collectives_take_call(struct replay *replay, const struct record *record)
{
    struct timeline *timeline = replay->timeline;
    const struct stack *stack = ids_stack(timeline->ids, record->collective.stack);
    GQueue *calls = &processes_find_thread(replay, record->collective.pid, record->collective.tid)
                         ->work->collective_calls;
    g_autofree char *number = g_strdup_printf("%" PRIx64, record->collective.group);
    const char *group = *record_string(record, 1)  ? record_string(record, 1)
                        : record->collective.group ? number
                                                   : NULL;

    if (catalog_is_full(timeline->catalog))
        return;
    if (calls->length == MAX_CALLS)
        g_free(g_queue_pop_head(calls));

    struct collective_site site = {.name =
                                       catalog_text(timeline->catalog, record_string(record, 0)),
                                   .group = group ? catalog_text(timeline->catalog, group) : NULL,
                                   .source = stack ? stack->source : NULL,
                                   .ranks = (uint32_t)MIN(record->collective.ranks, MAX_RANKS)};
    g_queue_push_tail(calls, NEW(struct timed_call, .time = record->time,
                                 .call = {.site = find_site(timeline, site),
                                          .bytes = record->collective.bytes,
                                          .meeting = name_meeting(record)}));
}

/* An import writes each just before its launch, and the launches in any order. */
struct collective_call gpu_collectives_of_launch(const struct thread *thread,
                                                 const struct span *launch)
{
    GQueue *calls = &thread->work->collective_calls;
    bool takes_all = thread->process->is_imported;
    struct collective_call sum = {0};

    if (calls->length == 0 || !strstr(launch->name, "Launch"))
        return sum;
    for (const struct timed_call *next;
         (next = g_queue_peek_head(calls)) && (takes_all || next->time < launch->end);
         g_free(g_queue_pop_head(calls))) {
        if (!takes_all && next->time < thread->work->called_at)
            continue;
        if (sum.site)
            sum.bytes += next->call.bytes;
        else
            sum = next->call;
    }
    /* What was asked for while a graph was captured says nothing of one of its kernels. */
    return strstr(launch->name, "Graph") ? (struct collective_call){0} : sum;
}

/* "ncclDevKernel_AllReduce_Sum_f32_RING_LL", or the op "all-reduce.3". */
static char *name_unseen(const struct gpu_work *work)
{
    const char *own = strstr(work->code->name, "Kernel_");

    if (own) {
        own += strlen("Kernel_");
        return g_strndup(own, strcspn(own, "_("));
    }
    own = work->op && work->op_is_known ? work->op->name : work->code->label;
    return g_strndup(own, strcspn(own, "."));
}

void gpu_collectives_describe(struct replay *replay, struct collective_call call,
                              struct gpu_work *work)
{
    struct catalog *catalog = replay->timeline->catalog;
    const struct op *op = work->op;
    struct collective_site site = call.site ? *call.site : (struct collective_site){0};

    if (!site.name) {
        g_autofree char *name = name_unseen(work);

        site.name = catalog_is_full(catalog) ? work->code->label : catalog_text(catalog, name);
    }
    /* An eager op that was only inferred may be another line's. */
    if (op && op->sources->len && !(site.source && op->eager))
        site.source = op->sources->pdata[0];
    site.source = site.source ? site.source : work->source;
    work->site = find_site(replay->timeline, site);
    work->bytes = call.bytes;
    work->meeting = call.meeting;
}

/* A kernel lasts from when its rank comes until all leave. One device stands for its process. */
void gpu_collectives_hand_over(struct replay *replay, const struct gpu_work *work)
{
    struct process_work *own = work->process->work;

    if (!own->meeting_device)
        own->meeting_device = work->device;
    if (own->meeting_device != work->device)
        return;

    struct collective collective = {.process = work->process,
                                    .begin = work->begin,
                                    .end = work->end,
                                    .busy_ns =
                                        elapsed(MAX(work->begin, own->exchanged_until), work->end),
                                    .run_id = work->meeting,
                                    .has_run_id = work->meeting != 0};
    own->exchanged_until = MAX(own->exchanged_until, work->end);
    EMIT(replay, collective, &collective);
}
