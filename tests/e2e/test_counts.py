"""One recording of a job with known counts, which also ran jax.profiler, seen in every output."""

import statistics
from types import SimpleNamespace

import pytest
from support.processes import counts, notices_of_the_job, report, rows
from support.xspace import XSpace

pytestmark = pytest.mark.runtime

STEPS = 40
ANNOTATIONS = {"train": STEPS, "forward": STEPS, "train.<locals>.bump_twice": STEPS}
MODULES = {"jit_step": STEPS, "jit_bump": 2 * STEPS}
DISPATCHES = {"PjitFunction(step)": STEPS, "PjitFunction(bump)": 2 * STEPS}
SLICES = ANNOTATIONS | MODULES | DISPATCHES | {"PjRtLoadedExecutable::Execute": 3 * STEPS}


@pytest.fixture(scope="module")
def run(module_lab):
    theirs = module_lab.folder()
    job = module_lab.job("launches.counted", STEPS, theirs)
    second = module_lab.record("-p", job.pid, "--exact")
    folder, _ = module_lab.record_part(job)
    second.stop()
    return SimpleNamespace(
        folder=folder,
        second=second.folder,
        xspace=XSpace(folder),
        perfetto=module_lab.perfetto(folder),
        theirs=XSpace(theirs),
    )


def only(found, names):
    return {name: found[name] for name in names}


def test_report_holds_exactly_the_jobs_launches_and_annotations(run, jaxlib_version):
    assert counts(run.folder, "module") == MODULES
    assert counts(run.folder, "annotation") == ANNOTATIONS
    assert {name: row["executions"] for name, row in rows(run.folder, "module").items()} == MODULES
    document = report(run.folder, "module")
    assert len(notices_of_the_job(document)) == 3 * (jaxlib_version < (0, 6)), (
        "no ops, and arrays by shape"
    )
    assert only(document["quality"], ["lost_events", "coverage", "complete"]) == {
        "lost_events": 0,
        "coverage": 1.0,
        "complete": True,
    }


def test_one_recording_opens_in_both_viewers_with_equal_counts(run):
    assert run.perfetto.span_counts() == SLICES
    assert run.xspace.counts() == run.perfetto.counts()
    assert run.xspace.crossings() == []


def test_all_outputs_agree_on_time(run):
    for name, row in (rows(run.folder, "module") | rows(run.folder, "annotation")).items():
        [(total,)] = run.perfetto.query(f"select sum(dur) from slice where name = '{name}'")
        assert total == row["wall_ns"]
        assert sum(e.end - e.begin for e in run.xspace.named(name)) == pytest.approx(total)


def test_a_second_jitscope_gets_the_same(run):
    assert counts(run.second, "module") == MODULES
    assert counts(run.second, "annotation") == ANNOTATIONS


def test_counts_agree_with_jax_profiler(run):
    assert only(run.theirs.counts(), ANNOTATIONS) == ANNOTATIONS
    for name, count in DISPATCHES.items():
        # jax.profiler writes each dispatch twice, the one inside the other.
        events = run.theirs.named(name)
        inner = sum(b.end <= a.end for a, b in zip(events, events[1:], strict=False))
        assert len(events) - inner == count


def test_executions_are_the_runs_that_jax_profiler_saw(run, jaxlib_version):
    if jaxlib_version < (0, 7):
        pytest.skip("jax.profiler gives no run ids before jaxlib 0.7")
    for module in MODULES:
        theirs = {
            e.stats["run_id"] for e in run.theirs.events if e.stats.get("hlo_module") == module
        }
        assert {e.stats["run_id"] for e in run.xspace.named(module)} == theirs


def test_annotations_hold_those_of_jax_profiler(run):
    """Ours begin a moment before theirs, and end a moment before theirs."""
    ours, theirs = run.xspace.named("train"), run.theirs.named("train")
    assert [e.stats for e in ours] == [e.stats for e in theirs]
    ratios = [(a.end - a.begin) / (b.end - b.begin) for a, b in zip(ours, theirs, strict=True)]
    assert statistics.median(ratios) == pytest.approx(1, abs=0.1)


def test_each_execution_links_back_to_its_dispatch(run):
    flows = run.perfetto.query("""
        select source.name, target.name, count(*) from flow
        join slice source on slice_out = source.id join slice target on slice_in = target.id
        group by 1, 2""")
    assert sorted(flows) == [
        ("PjitFunction(bump)", "jit_bump", 2 * STEPS),
        ("PjitFunction(step)", "jit_step", STEPS),
    ]
    produced = [e.stats["_p"] for e in run.xspace.named("PjitFunction(step)")]
    assert [e.stats["_c"] for e in run.xspace.named("jit_step")] == produced
    assert len(set(produced)) == STEPS


def test_xprof_trace_viewer_shows_every_slice_in_its_step(run):
    events = [e for e in run.xspace.tool("trace_viewer")["traceEvents"] if e.get("ph") == "X"]
    names = [e["name"] for e in events]
    assert {name: names.count(name) for name in MODULES | DISPATCHES} == MODULES | DISPATCHES
    assert {f"train {n}" for n in range(STEPS)} <= set(names)
    assert len({e["args"]["group_id"] for e in events if e["name"] == "jit_step"}) == STEPS


def test_xprof_overview_page_has_our_step_time(run):
    """Its steps are the annotations, without what the loop does between them."""
    [step_time] = {
        float(table["p"]["steptime_ms_average"])
        for table in run.xspace.tool("overview_page")
        if "steptime_ms_average" in table.get("p", {})
    }
    kept = run.xspace.named("train")[1:-1]  # xprof takes the first and the last to be incomplete
    assert len(kept) == STEPS - 2
    mean_ms = statistics.fmean(step.end - step.begin for step in kept) / 1e6
    assert step_time > 0
    assert step_time == pytest.approx(mean_ms, abs=0.06, rel=0.1)
