#include "record/helper_status.h"

#include <string.h>

#define CANNOT_GIVE_WAY                                                                            \
    "the job may not change the protection of its libraries' memory, so the helper could not "     \
    "give way if the job started a profiler of its own"

static char *describe_cupti_failure(enum helper_status status, unsigned detail)
{
    switch (status) {
    case HELPER_NO_CUPTI:
        return g_strdup("no CUPTI was found (jax[cuda12] and jax[cuda13] install it)");
    case HELPER_UNKNOWN_CUPTI:
        return g_strdup_printf("CUPTI version %u is unknown (jitscope knows CUDA 12 and 13)",
                               detail);
    case HELPER_CUPTI_BUSY:
        return g_strdup("CUPTI has another subscriber, such as jax.profiler or Nsight");
    case HELPER_CUPTI_IN_USE:
        return g_strdup("the job's own profiler is using CUPTI");
    case HELPER_CUPTI_KEPT_BY_TORCH:
        return g_strdup("torch.profiler has run, and may still be using CUPTI (with "
                        "TEARDOWN_CUPTI=1 in the job's environment, it lets go after each use)");
    case HELPER_CANNOT_GIVE_WAY:
        return g_strdup(CANNOT_GIVE_WAY);
    default:
        return g_strdup_printf("CUPTI failed with error %u", detail);
    }
}

static void tell_of_cupti(struct drain *drain, pid_t pid, enum helper_status status,
                          const struct helper_channel *channel, bool keeps_cupti)
{
    if (status == HELPER_TRACING) {
        drain_notice(drain, "cupti_cost", "CUPTI's own cost is outside --overhead%s",
                     keeps_cupti ? ", and goes on after the recording, as --keep-cupti asks"
                     : channel->cupti_version < CUPTI_FIRST_TO_FINALIZE
                         ? ", and goes on after the recording, because this CUDA is older than 12.6"
                         : "");
    } else if (status == HELPER_GAVE_WAY) {
        drain_notice(drain, "cupti_gave_way pid",
                     "process %d started a profiler of its own. CUPTI serves one at a time, so "
                     "jitscope gave way, and records no GPU activity while that one runs",
                     pid);
    } else {
        g_autofree char *cause = describe_cupti_failure(status, channel->status_detail);

        drain_notice(drain, "cupti_failed pid cause",
                     "the GPU activity of process %d cannot be recorded%s: %s", pid,
                     helper_is_waiting(status) ? " until CUPTI is free" : "", cause);
    }
}

static char *describe_plugin_failure(enum helper_status status,
                                     const struct helper_channel *channel)
{
    char error[sizeof(channel->plugin_error) + 1] = "";

    if (status == HELPER_NO_PLUGIN_PROFILER)
        return g_strdup("its PJRT plugin has no profiler that jitscope knows");
    if (status == HELPER_PLUGIN_CANNOT_GIVE_WAY)
        return g_strdup(CANNOT_GIVE_WAY);
    memcpy(error, channel->plugin_error, sizeof(channel->plugin_error));

    g_autofree char *text = g_utf8_make_valid(error, -1);
    return g_strconcat("its plugin's profiler failed, and is tried again every 30 s: ", text, NULL);
}

void helper_status_tell_plugin_failure(struct drain *drain, pid_t pid, const char *cause)
{
    drain_notice(drain, "plugin_profiler_failed pid cause",
                 "the device activity of process %d cannot be recorded: %s", pid, cause);
}

static void tell_of_plugin(struct drain *drain, pid_t pid, enum helper_status status,
                           const struct helper_channel *channel)
{
    if (status == HELPER_PLUGIN_TRACING) {
        drain_notice(drain, "plugin_profiler_cost",
                     "device activity comes from the plugin's own profiler, whose cost is outside "
                     "--overhead");
    } else if (status == HELPER_PLUGIN_GAVE_WAY) {
        drain_notice(drain, "plugin_profiler_gave_way pid",
                     "process %d ran a profiler of its own. Its plugin serves one at a time, so "
                     "jitscope gave way, and records no device activity while that one runs",
                     pid);
    } else if (status != HELPER_PLUGIN_HAS_NO_CLIENT) {
        g_autofree char *cause = describe_plugin_failure(status, channel);

        helper_status_tell_plugin_failure(drain, pid, cause);
    }
}

void helper_status_tell(struct drain *drain, pid_t pid, enum helper_status status,
                        const struct helper_channel *channel, bool keeps_cupti)
{
    if (status >= HELPER_PLUGIN_TRACING)
        tell_of_plugin(drain, pid, status, channel);
    else
        tell_of_cupti(drain, pid, status, channel, keeps_cupti);
}
