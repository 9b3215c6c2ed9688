"""What the viewers open on, for a default recording of a Flax job with no annotations."""

import itertools
import statistics
from collections import Counter

import pytest
from support.pprof import check_as_parca_does
from support.processes import jitscope, report, rows
from support.xspace import XSpace, as_dicts


@pytest.fixture(scope="module")
def folder(module_lab):
    job = module_lab.job("corpus.linen_transformer.job", module_lab.folder(), 2)
    return module_lab.record_part(job, exact=False)[0]


def test_shares_steps_and_modules_come_first(folder):
    events = XSpace(folder).tool("trace_viewer")["traceEvents"]
    lines = sorted(
        (e["pid"], e["tid"], e["args"]["name"]) for e in events if e.get("name") == "thread_name"
    )
    names = [name.split(" (")[0] for *_, name in lines]
    assert names[:3] == ["Share of time by scope", "Steps", "XLA Modules"]
    assert (
        names.index("Framework Name Scope")
        < names.index("Gaps in ops")
        < names.index("Scheduler: CPU 0")
    )


def test_each_scope_is_as_wide_as_its_share(lab, folder):
    scopes, whole = rows(folder, "scope"), report(folder, "scope")["duration_ns"]
    drawn = lab.perfetto(folder).query("""
        select extract_arg(arg_set_id, 'debug.scope'), dur, depth from slice
        join track on track_id = track.id where track.name like 'Share of time%'""")
    assert {name for name, row in scopes.items() if row["share"] > 0.01} <= {
        row[0] for row in drawn
    }
    for name, length, depth in drawn:
        assert (length / whole, depth) == (
            pytest.approx(scopes[name]["share"], abs=1e-3),
            scopes[name]["depth"],
        )


def test_an_execution_is_one_slice(folder):
    slices = len(XSpace(folder).named("jit(train_step)"))
    assert slices == pytest.approx(rows(folder, "module")["jit_train_step"]["count"], rel=0.15)


def test_xprofs_pages_agree_with_the_report(folder):
    xspace, runs, cpu_ns = XSpace(folder), Counter(), Counter()
    for op in report(folder, "op")["rows"]:
        if op.get("op_name") and op["count"] and not op["control_flow"]:
            runs[op["op_name"]] += op["count"]
            cpu_ns[op["op_name"]] += op["cpu_ns"]
    stats = {row["operation"]: row for row in as_dicts(xspace.tool("framework_op_stats")[0])}
    for name, ns in cpu_ns.most_common(10):
        assert stats[name]["occurrences"] == runs[name]
        assert stats[name]["total_time"] == pytest.approx(ns / 1000)

    tables = xspace.tool("overview_page")
    [mean_ms] = {
        float(t["p"]["steptime_ms_average"])
        for t in tables
        if "steptime_ms_average" in t.get("p", {})
    }
    [series] = report(folder, "step")["series"]
    assert mean_ms == pytest.approx(series["wall_ns"] / series["count"] / 1e6, rel=0.05)
    assert as_dicts(tables[-1]) == [], "these are the banners"


def test_the_profiles_meet_each_of_parcas_rules(folder):
    jitscope("export", folder, "--format", "pprof,heap")
    assert check_as_parca_does(folder / "profile.pb.gz") > 100
    assert check_as_parca_does(folder / "heap.pb.gz") > 0


@pytest.mark.alone
def test_xprofs_step_time_is_right_where_annotations_run_ahead(lab):
    folder, truth = lab.record_part(lab.job("ahead.loop", "annotated"), exact=False)
    [table] = [
        t["p"]
        for t in XSpace(folder).tool("overview_page")
        if "steptime_ms_average" in t.get("p", {})
    ]
    assert float(table["steptime_ms_average"]) == pytest.approx(truth["mean_ns"] / 1e6, rel=0.1)
    # Stalls raise the mean, but not the shortest step.
    steps = [b - a for a, b in itertools.pairwise(truth["marks"])]
    assert float(table["steptime_ms_minimum"]) > statistics.quantiles(steps)[0] / 2e6
