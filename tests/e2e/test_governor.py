"""What is left out to stay within --overhead is said, drawn and marked. The benchmark times it."""

from collections import Counter

import pytest
from jax.profiler import ProfileData
from support.processes import jitscope, notices, report, rows


def test_hot_launches_are_probed_in_windows_and_counted_all_the_same(lab):
    launches = 300_000
    folder, _ = lab.record_part(lab.job("launches.flood", launches), exact=False)
    document = report(folder, "module")
    [row] = document["rows"]
    assert 0 < row["observed"] < launches / 3 < row["count"] == launches
    assert row["wall_estimated"] and "estimated" not in row
    assert document["quality"]["coverage"] < 0.9
    assert "launches were probed for" in notices(folder)
    assert f" {launches} " in jitscope("report", folder).stdout

    trace = lab.perfetto(folder)
    assert trace.counts()["jit_bump"] == pytest.approx(row["observed"], rel=0.01)
    assert trace.query("""
        select count(*) > 0, sum((select count(*) from slice where name = 'jit_bump'
                                  and ts > gap.ts and ts < gap.ts + gap.dur))
        from slice gap join track on track_id = track.id
        where track.name = 'Gaps in launches'""") == [(1, 0)]


def test_hot_ops_are_never_probed_and_come_from_samples(lab):
    folder, _ = lab.record_part(lab.job("inside.many_ops", 200, 20_000), "-F", 999, exact=False)
    document = report(folder, "op")
    ops = [row for row in document["rows"] if "role" not in row]
    assert ops
    assert ops[0]["count"] is None
    assert all(row["estimated"] and row["count"] in (None, 200) for row in ops)
    assert "ops were probed for 0.0% of the time" in notices(folder)
    quality = document["quality"]
    assert quality["sampled_ns"] == quality["samples"] * (10**9 // 999)

    arguments = lab.perfetto(folder).arguments(ops[0]["name"])
    assert arguments
    assert all(argument["estimated"] == 1 for argument in arguments)


def test_rare_ops_are_probed_by_default(lab):
    job = lab.job("inside.twins", "library", 3)
    folder, steps = lab.record_part(job, "--overhead", "20%", exact=False)
    ops = [row for row in report(folder, "op")["rows"] if "role" not in row and row["samples"]]
    assert len(ops) == 6
    assert all(row["observed"] > steps / 2 for row in ops)
    assert rows(folder, "module")["jit_stack"]["count"] == steps


def test_over_a_million_ops_are_all_there(lab):
    launches, length = 6, 90_000
    job = lab.job("inside.many_ops", launches, length)
    folder, _ = lab.record_part(job, "--no-export")
    document = report(folder, "op")
    runs = {row["name"]: row["count"] for row in document["rows"] if row["count"]}
    assert document["quality"]["lost_events"] == 0
    assert sum(runs.values()) > 1_000_000
    assert {n for n in runs.values() if n > launches} <= {
        launches * length,
        launches * (length + 1),
    }

    assert "is split into" in jitscope("export", folder, "--session-events", 400_000).stderr
    drawn = Counter(
        event.name
        for path in folder.glob("plugins/profile/*/*.xplane.pb")
        for line in ProfileData.from_file(str(path)).find_plane_with_name("/host:CPU").lines
        for event in line.events
    )
    assert {name: drawn[name] for name in runs} == runs
    drawn = lab.perfetto(folder).counts()
    assert {name: drawn[name] for name in runs} == runs


@pytest.mark.alone
def test_estimates_follow_a_job_from_phase_to_phase(lab):
    folder, phases = lab.record_part(lab.job("inside.phases", 2, 8, 4), exact=False)
    modules = rows(folder, "module")
    total = sum(row["cpu_ns"] for row in modules.values())
    for name, (calls, seconds) in phases.items():
        assert modules[name]["count"] == calls
        assert modules[name]["cpu_ns"] / total == pytest.approx(seconds / 14, abs=0.07)
