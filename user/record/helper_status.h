/* Tells the user what a helper's status means. */
#pragma once

#include "helper_protocol.h"
#include "record/drain.h"

/* `status` was read from the channel, in which the job can change anything at any time. */
void helper_status_tell(struct drain *drain, pid_t pid, enum helper_status status,
                        const struct helper_channel *channel, bool keeps_cupti);

void helper_status_tell_plugin_failure(struct drain *drain, pid_t pid, const char *cause);
