/* The notices that say what a capture lacks. */
#include "replay/closing_notices.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "model/scopes.h"
#include "replay/notices.h"
#include "replay/windows.h"

#define MOST_UNEXPLAINED 0.1
#define MOST_STOLEN 0.05
#define LEAST_STOLEN_NS (50 * NS_PER_MS) /* the kernel counts it in ticks of 10 ms */

#define NOTE(replay, ...) replay_notice(replay, (replay)->timeline->end, __VA_ARGS__)

static void explain_losses(struct replay *replay)
{
    const struct quality *quality = &replay->timeline->quality;

    if (quality->lost_events)
        NOTE(replay, "lost_events count",
             "%" PRIu64 " events were lost because jitscope could not keep up, so counts "
             "are too low (JITSCOPE_RING_KB gives it a larger buffer)",
             quality->lost_events);
    if (quality->lost_samples)
        NOTE(replay, "lost_samples count",
             "%" PRIu64 " stacks were lost because jitscope could not keep up, so sampled "
             "times are too low (try a lower -F)",
             quality->lost_samples);
    if (replay->catalog_full)
        NOTE(replay, "too_many_names",
             "the capture has more names than fit in memory, so the later samples and ops "
             "have none");
    if (replay->undrawn_ops)
        NOTE(replay, "ops_not_drawn count",
             "%" PRIu64 " ops are counted but not drawn: too many others ran at the same time",
             replay->undrawn_ops);
}

/* The clocks of switches and of samples run on while a hypervisor holds a CPU back. */
static void explain_stolen_time(struct replay *replay)
{
    const struct quality *quality = &replay->timeline->quality;
    double stolen = (double)quality->host_stolen_ns;
    double wanted = stolen + (double)quality->host_busy_ns;

    if (quality->host_stolen_ns >= LEAST_STOLEN_NS && stolen > MOST_STOLEN * wanted)
        NOTE(replay, "stolen_time percent",
             "the hypervisor took %.0f%% of the time in which this virtual machine's CPUs had "
             "work. That slows the job, and makes the CPU times here too high (a machine with "
             "dedicated cores avoids it)",
             100 * stolen / wanted);
}

static bool are_launches_counted(const struct timeline *timeline)
{
    EACH (const struct process, process, timeline->processes)
        if (process->gap_ns[GROUP_LAUNCH] && process->readings < 2)
            return false;
    return true;
}

static const char *effect_of_gaps(const struct timeline *timeline, size_t group)
{
    switch (group) {
    case GROUP_LAUNCH:
        return are_launches_counted(timeline)
                   ? "elsewhere their counts are read from XLA's counters, and their times sampled"
                   : "their counts are lower bounds";
    case GROUP_OP:
        return "elsewhere the traces show ops estimated from samples";
    case GROUP_TASK:
        return "elsewhere the op of a pool thread is inferred from its code";
    case GROUP_GPU_LAUNCH:
        return "elsewhere the traces do not show them being queued";
    case GROUP_GPU_OP:
    case GROUP_DRIVER:
        return "elsewhere the traces do not show them on the host";
    case GROUP_SCHED:
        return "elsewhere the traces do not show it, and threads' CPU times are from samples";
    case GROUP_CLOCKS:
        return "elsewhere they have no line and no reason";
    default:
        return "their totals are of that part alone";
    }
}

static double share_on(const struct coverage *group)
{
    return (double)group->on_ns /
           (double)MAX(group->on_ns + group->paused_ns + group->awaited_ns, 1);
}

static bool has_notice(const struct timeline *timeline, const char *kind)
{
    EACH (const struct record, notice, timeline->notices)
        if (notice_is(notice, kind))
            return true;
    return false;
}

static void explain_gaps(struct replay *replay)
{
    struct quality *quality = &replay->timeline->quality;
    const struct coverage *launches = &replay->coverage[GROUP_LAUNCH];
    const struct coverage *annotations = &replay->coverage[GROUP_ANNOTATION];
    const struct coverage *sched = &replay->coverage[GROUP_SCHED];

    quality->coverage = launches->on_ns && annotations->on_ns
                            ? MIN(share_on(launches), share_on(annotations))
                            : MAX(share_on(launches), share_on(annotations));
    if (replay->coverage[GROUP_SAMPLES].paused_ns)
        quality->coverage = MIN(quality->coverage, share_on(&replay->coverage[GROUP_SAMPLES]));
    quality->sched_coverage = sched->paused_ns ? share_on(sched) : 1;
    if (replay->late_forks)
        NOTE(replay, "late_forks count - mean_ms",
             "%" PRIu64
             " forked process%s ran for %.0f ms on average before being probed or ending, and any "
             "launches and annotations in that time are missing",
             replay->late_forks, replay->late_forks == 1 ? "" : "es",
             (double)launches->awaited_ns / 1e6 / (double)replay->late_forks);
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        const struct coverage *coverage = &replay->coverage[group];
        g_autofree char *name = windows_name_group(replay, group, "the calls of ");
        double probed =
            (double)coverage->on_ns / (double)MAX(coverage->on_ns + coverage->paused_ns, 1);

        if (group == GROUP_SAMPLES && coverage->paused_ns)
            NOTE(replay, "partly_sampled percent",
                 "samples were taken for %.1f%% of the time, so the CPU times of ops, scopes and "
                 "lines are too low",
                 MIN(100 * probed, 99.9));
        else if (coverage->paused_ns > coverage->lapsed_ns &&
                 (coverage->on_ns || !has_notice(replay->timeline, "forks_often")) &&
                 (group != GROUP_OP || replay->estimated_ops))
            NOTE(replay, "partly_probed group - percent",
                 "to stay within --overhead, %s %s probed for %.1f%% of the time: %s (--exact "
                 "probes all)",
                 name, group == GROUP_SCHED ? "was" : "were", MIN(100 * probed, 99.9),
                 effect_of_gaps(replay->timeline, group));
    }
}

static void explain_names(struct replay *replay)
{
    uint64_t length = MAX(replay->timeline->end - replay->timeline->begin, 1);

    if (replay->longest_unnamed_ns > length / 4)
        NOTE(replay, "span_begun_before percent",
             "a span that began before the recording took %.0f%% of it, and is in no "
             "count (record for several steps)",
             100.0 * (double)replay->longest_unnamed_ns / (double)length);
    if (replay->unnamed_executions)
        NOTE(replay, "unnamed_executions count",
             "the module's name could not be read for %" PRIu64 " execution%s",
             replay->unnamed_executions, plural(replay->unnamed_executions));
    if (replay->unnamed_runs)
        NOTE(replay, "unnamed_ops count",
             "%" PRIu64
             " op%s could not be named and went uncounted: a module was freed, or the job "
             "exited, before jitscope could read it",
             replay->unnamed_runs, plural(replay->unnamed_runs));
    if (replay->unseen_executions)
        NOTE(replay, "unknown_back_end - launches -",
             "%s for %" PRIu64
             " of the launches: jitscope sees executions on XLA's CPU and CUDA back ends only%s",
             replay->timeline->quality.gpu_records ? "the device's work is not tied to its launch"
                                                   : "device time is unavailable",
             replay->unseen_executions,
             replay->timeline->quality.gpu_records
                 ? ""
                 : " (--gpu asks another plugin's own profiler for it)");
}

static void explain_results(struct replay *replay)
{
    const struct timeline *timeline = replay->timeline;
    double unattributed = quality_unattributed_share(&timeline->quality);
    double scopeless = quality_scopeless_share(&timeline->quality);

    if (unattributed > MOST_UNEXPLAINED)
        NOTE(replay, "unattributed percent",
             "%.0f%% of the samples of the framework's work could not be given an op, so ops, "
             "scopes and lines are too low (`jitscope doctor -p PID` checks its build)",
             100 * unattributed);
    if (scopeless > MOST_UNEXPLAINED && !timeline->is_imported)
        NOTE(replay, "no_scope percent",
             "%.0f%% of the ops' time has no scope, and is under " NO_SCOPE, 100 * scopeless);
    if (replay->user_code && !catalog_has_chosen_code(timeline->catalog))
        NOTE(replay, "user_code_not_found",
             "--user-code matches no file in this capture (--by source shows their paths)");

    EACH (const struct process, process, timeline->processes)
        if (process->halted_ns > (timeline->end - timeline->begin) / 100)
            NOTE(replay, "process_halted pid length",
                 "process %u was stopped, or its cgroup frozen, for %s: its steps count that as "
                 "blocked, and its executions leave it out",
                 process->pid, DURATION(process->halted_ns));
}

static void note_share(struct replay *replay, const char *shape, uint64_t ns, const char *text)
{
    double percent = 100 * (double)ns / (double)MAX(replay->timeline->quality.gpu_ns, 1);

    if (ns)
        NOTE(replay, shape, "%s%.1f%% of the GPU's time %s", percent < 0.1 ? "under " : "",
             MAX(percent, 0.1), text);
}

static void explain_gpu_ops(struct replay *replay)
{
    note_share(replay, "gpu_time_without_op - percent", replay->gpu_ns_without_op,
               "has a module but no op. In a CUDA graph that was built before the recording, and "
               "not built again, a library's kernel, or one that identical ops share, does not "
               "tell its op (record from the job's start)");
    note_share(replay, "gpu_time_without_line - percent",
               replay->timeline->is_imported ? 0 : replay->gpu_ns_without_line,
               "has an op but no scope or no line");
    note_share(replay, "gpu_time_without_module - percent", replay->gpu_ns_without_module,
               "is in kernels that no op was seen to queue");
    note_share(
        replay, "gpu_time_inferred - percent", replay->inferred_gpu_ns,
        "was given its op by inference, from kernels of the same name and size that were probed as "
        "they were queued. Equal layers are told apart only roughly (--exact probes all)");
    if (replay->wrong_correlations)
        NOTE(replay, "wrong_correlations kernels",
             "CUPTI did not tie %" PRIu64
             " kernels of CUDA graphs to their launches, as happens in "
             "a second recording on CUDA 13.0. Their ops come from the graphs' nodes, and the "
             "traces draw no arrows to them",
             replay->wrong_correlations);
}

/* CUPTI sees no work that was queued before it started, and a loop may be 32 launches ahead. */
static void explain_gpu_coverage(struct replay *replay, const struct process *process)
{
    const struct timeline *timeline = replay->timeline;
    struct gpu_coverage seen = gpu_activity_coverage(timeline->gpu_activity, process->pid);
    struct stretch life = {.begin = timeline->begin,
                           .end = process->exited ? process->exited_at : timeline->end};
    uint64_t paused_ns = gpu_activity_paused_ns(timeline->gpu_activity, process->pid, life);
    uint64_t earlier_ns = MAX(stretch_length(process->work->earlier_work),
                              seen.first_call ? elapsed(seen.first_call, seen.work.begin) : 0);

    if (earlier_ns > (timeline->end - timeline->begin) / 10)
        NOTE(replay, "gpu_work_queued_before length pid",
             "for its first %s, process %u's GPU ran work that was queued before the recording. "
             "That is in no step and no GPU time, and nor is what was still queued at the end "
             "(record for several times as long)",
             DURATION(earlier_ns), process->pid);
    if (paused_ns)
        NOTE(replay, "gpu_activity_paused length pid",
             "for %s, process %u's GPU activity was not recorded, because another profiler was "
             "running, "
             "or its plugin's profiler was between pieces. That time is in no GPU time and no idle "
             "time",
             DURATION(paused_ns), process->pid);
    if (seen.first_call && !seen.work.end)
        NOTE(replay, "no_gpu_work_ended pid",
             "process %u launched work on a GPU, but CUPTI had reported the end of none of it when "
             "the process or the recording ended",
             process->pid);
    else if (seen.cut_at && seen.work.end)
        NOTE(replay, "gpu_activity_cut pid length",
             "process %u ended abruptly, so its GPU activity stops %s before its end. Work that "
             "was unfinished then, or had only just finished, is missing",
             process->pid,
             DURATION(elapsed(seen.work.end, process->exited ? life.end : seen.cut_at)));
}

static void explain_gpu(struct replay *replay)
{
    const struct timeline *timeline = replay->timeline;

    if (timeline->quality.lost_gpu_records)
        NOTE(replay, "lost_gpu_records count",
             "%" PRIu64 " GPU records were dropped, or had times that cannot be, so GPU times are "
             "too low and idle times too high",
             timeline->quality.lost_gpu_records);
    if (timeline->programs->refused)
        NOTE(replay, "hlo_damaged count",
             "the HLO of %" PRIu64 " module%s is damaged or too big, and is left out",
             timeline->programs->refused, plural(timeline->programs->refused));
    if (replay->lacks_hlo && timeline->programs->all->len > 0)
        NOTE(replay, "hlo_missing",
             "some modules have no HLO or FLOPs: they were freed before they could be fetched");
    EACH (const struct process, process, timeline->processes)
        explain_gpu_coverage(replay, process);
    if (replay->has_rebuilt_collectives)
        NOTE(replay, "collectives_rebuilt",
             "CUDA graphs with collectives in them were built during the recording. If "
             "jitscope attached to a running job, it had them built again, which its other "
             "ranks do not expect (--keep-graphs avoids that)");
    if (replay->timeline->quality.gpu_executions && !replay->gpu_calls &&
        !timeline->quality.gpu_records)
        NOTE(replay, "no_gpu_time",
             "device time is unavailable: an execution on a GPU shows only the time to "
             "queue its work. --gpu adds the kernels and copies, the GPU's time by op, "
             "scope and line, and the causes of its idle time");
    if (replay->late_releases * 100 > replay->timeline->quality.gpu_executions)
        NOTE(replay, "late_gpu_endings count",
             "the end of %" PRIu64 " executions on a GPU was seen over 1 ms late, because XLA's "
             "threads waited for a CPU. Single steps may be too long or too short by that much%s",
             replay->late_releases, timeline->quality.gpu_records ? "" : " (--gpu avoids this)");
    explain_gpu_ops(replay);
}

void closing_notices_add(struct replay *replay)
{
    const struct quality *quality = &replay->timeline->quality;

    explain_losses(replay);
    explain_stolen_time(replay);
    explain_gaps(replay);
    if (quality->inferred_samples * 200 > quality->samples)
        NOTE(replay, "inferred_ops percent",
             "%.0f%% of the samples were given their op by inference, so single ops and scopes are "
             "less certain than their sample counts suggest (record for longer, or raise "
             "--overhead)",
             100.0 * (double)quality->inferred_samples / (double)quality->samples);
    explain_names(replay);
    explain_results(replay);
    explain_gpu(replay);
}
