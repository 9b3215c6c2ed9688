#include "capture/step_claims.h"

#include <string.h>

#include <glib.h>

/* "step", "train_step" and "ProfilerStep#12" name a step. "optimizer step" names a part of one. */
enum step_claim step_claim_of_range(const char *name)
{
    g_autofree char *plain = g_ascii_strdown(name, -1);
    size_t length = strlen(plain);

    if (g_str_has_prefix(name, "Optimizer.step#"))
        return CLAIM_OPTIMIZER;
    while (length > 0 && !g_ascii_isalpha(plain[length - 1]))
        plain[--length] = '\0';

    /* It has to be a word of its own, which it is not in "timestep". */
    size_t at = length - MIN(length, strlen("step"));
    bool is_word = at == 0 || !g_ascii_isalpha(name[at - 1]) || g_ascii_isupper(name[at]);
    if (g_str_equal(plain + at, "step") && is_word && !strstr(plain, "optim") &&
        !strstr(plain, "sched"))
        return CLAIM_NAMED_STEP;
    return CLAIM_RANGE;
}
