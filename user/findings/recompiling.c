/* The same function is compiled again and again. */
#include <inttypes.h>

#include "findings/inquiry.h"

#define LEAST_RECOMPILES 3
#define RECOMPILING_SHARE 0.05

/* While a job sets up, it compiles the same small functions for each shape of its model. */
static uint64_t end_of_set_up(const struct inquiry *inquiry, const struct process *process)
{
    for (size_t i = 0; i < inquiry->series->len; i++)
        if (((const struct step_series *)inquiry->series->pdata[i])->process == process)
            return ((const struct step_series *)inquiry->series->pdata[i])->first_end;
    return 0;
}

static const char *remedy_for_change(enum compile_change cause)
{
    switch (cause) {
    case CHANGE_SHAPE:
        return "Pad to a few fixed shapes. --by compile shows each change.";
    case CHANGE_TYPE:
        return "Give that argument one dtype, with jnp.asarray(x, dtype). --by compile shows each "
               "change.";
    case CHANGE_COUNT:
        return "Keep the structure of its arguments the same from call to call. --by compile shows "
               "each change.";
    case CHANGE_NO_ARRAY:
        return "Pass a value that changes as an ordinary argument and not a static one, and make "
               "each jitted function once, outside the loop. JAX_EXPLAIN_CACHE_MISSES=1 says which "
               "it "
               "is.";
    default:
        return "JAX_EXPLAIN_CACHE_MISSES=1 has JAX say what changed.";
    }
}

void find_recompiling(const struct inquiry *inquiry)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    const struct compile_row *worst = NULL;
    const struct compile_entry *latest = NULL;
    uint64_t worst_ns = 0;
    uint64_t total_ns = 0;

    compile_log_list(inquiry->tally->compiles, rows);
    for (size_t i = 0; i < rows->len; i++) {
        const struct compile_row *row = rows->pdata[i];
        uint64_t from = end_of_set_up(inquiry, row->process);
        const struct compile_entry *last = NULL;
        uint64_t count = 0;
        uint64_t ns = 0;

        for (size_t e = 0; e < row->entries->len; e++) {
            const struct compile_entry *entry = row->entries->pdata[e];

            if (entry->is_repeat && entry->end > from) {
                last = entry;
                count++;
                ns += COMPILE_TOTAL(entry);
            }
        }
        total_ns += count >= LEAST_RECOMPILES ? ns : 0;
        if (count >= LEAST_RECOMPILES && (!worst || ns > worst_ns)) {
            worst_ns = ns;
            worst = row;
            latest = last;
        }
    }
    if (worst && share(total_ns, inquiry->duration_ns) >= RECOMPILING_SHARE)
        inquiry_add(inquiry, (struct finding){
                                 "recompiling", "Recompiling",
                                 g_strdup_printf(
                                     "%.0f%% of the time went into compiling again. %s%s%s%s was "
                                     "compiled %" PRIu64 " times; the last time, %s.",
                                     100 * MIN(share(total_ns, inquiry->duration_ns), 1),
                                     worst->function, worst->source ? ", called at " : "",
                                     worst->source ? worst->source->name : "",
                                     worst->source ? "," : "", worst->count, latest->change),
                                 remedy_for_change(latest->cause)});
}
