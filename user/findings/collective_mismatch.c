/* Ranks have called different collectives, or one with different sizes, where they had to agree. */
#include "findings/facts.h"
#include "findings/stuck_ranks.h"

struct finding find_collective_mismatch(struct rank_row *const *ranks, guint count)
{
    char *evidence = stuck_ranks_describe_mismatch(ranks, count);

    if (!evidence)
        return NO_FINDING;
    return (struct finding){
        .kind = "collective_mismatch",
        .title = "The ranks disagree",
        .evidence = evidence,
        .next_step = "Every rank of a group must call the same collectives, in the same order and "
                     "with the same sizes. Look for a branch or a shape that depends on the rank "
                     "or on its data.",
        .is_fatal = true};
}
