/* What recording needs from the machine. Each check fails with the cause and the remedy. */
#pragma once

#include "base/error.h"

bool require_privileges(GError **error);
bool require_btf(GError **error);
bool require_uprobes(GError **error);

/* Whether CAP_SYS_ADMIN may be needed here, where narrower capabilities usually do. */
bool recording_needs_admin(void);
