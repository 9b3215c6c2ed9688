/* An annotation is inside a jitted function, where it times only the tracing. */
#include "findings/inquiry.h"

void find_traced_annotation(const struct inquiry *inquiry)
{
    const GPtrArray *names = inquiry->timeline->traced_annotations;

    if (names->len > 0)
        inquiry_add(inquiry,
                    (struct finding){"traced_annotation", "An annotation ran only during tracing",
                                     g_strdup_printf("'%s'%s inside a jitted function.",
                                                     (char *)names->pdata[0],
                                                     names->len > 1 ? " and others are" : " is"),
                                     "Use jax.named_scope there, and read --by scope."});
}
