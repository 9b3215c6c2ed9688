/* As the recording ends, an execution or a collective has gone on for far longer than a step. */
#include "findings/facts.h"
#include "findings/stuck_ranks.h"

#define LEAST_NS NS_PER_SECOND
#define LEAST_STEPS_LONG 10

/* Ops that run, in a module that has not been seen to end, may just be long. */
static bool is_overdue(const struct rank_row *rank)
{
    return rank->held_in && (!rank->is_running || rank->usual_ns) &&
           rank->held_ns >= MAX(LEAST_NS, LEAST_STEPS_LONG * MAX(rank->step_ns, rank->usual_ns));
}

struct finding find_hang(struct rank_row *const *ranks, guint count)
{
    const struct rank_row *overdue = NULL;

    for (guint i = 0; i < count; i++) {
        if (ranks[i]->odd_call) /* which says more */
            return NO_FINDING;
        if (is_overdue(ranks[i]) && (!overdue || ranks[i]->is_in_collective))
            overdue = ranks[i];
    }
    if (!overdue)
        return NO_FINDING;
    if (overdue->is_running && !overdue->is_in_collective)
        return (struct finding){
            .kind = "long_execution",
            .title = "Far longer than usual",
            .evidence = stuck_ranks_describe_one(overdue),
            .next_step = "Its ops are still running, on a larger input or in a loop that "
                         "does not end. `sudo jitscope top` shows which ops.",
            .cost = estimate_exactly((double)overdue->held_ns)};
    return (struct finding){
        .kind = "hang",
        .title = "Stuck",
        .evidence = overdue->is_in_collective ? stuck_ranks_describe(ranks, count)
                                              : stuck_ranks_describe_one(overdue),
        .next_step = "`sudo jitscope stacks -p PID` shows the stack of each thread.",
        .is_fatal = true};
}
