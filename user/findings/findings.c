#include "findings/findings.h"

#define APPLY(name) find_##name(&inquiry);

GPtrArray *findings_list(const struct timeline *timeline, const struct tally *tally)
{
    struct inquiry inquiry = inquiry_begin(timeline, tally);

    FINDINGS(APPLY)
    return inquiry_end(&inquiry);
}
