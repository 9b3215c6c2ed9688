#include "frameworks/xla/modules/helper_entries.h"

#include "frameworks/xla/xla_view.h"

struct helper_xla xla_describe_for_helper(const struct jaxlib *xla, uint64_t bias)
{
    if (!xla || !xla->symbols)
        return (struct helper_xla){0};

    struct xla_view view = {.symbols = xla->symbols, .bias = bias};
    struct helper_xla found = {
        xla_address(&view, JAXLIB_MODULE_REGISTRY), xla_address(&view, JAXLIB_START_TRACING),
        xla_address(&view, JAXLIB_STOP_TRACING),    xla_address(&view, JAXLIB_SERIALIZE),
        xla_address(&view, JAXLIB_DELETE_PROTO),    xla_has_libcxx(&view)};

    return found.start_tracing && found.stop_tracing && found.serialize && found.delete_proto
               ? found
               : (struct helper_xla){0};
}
