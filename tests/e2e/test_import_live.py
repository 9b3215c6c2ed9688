"""`import`, on fresh traces of real jobs, which jitscope records at the same time."""

import json

import pytest
from support.gpu import DURATIONS, on_rig
from support.processes import ROOT, counts, jitscope, notice_kinds, report, rows
from support.xspace import as_dicts
from xprof.convert import raw_to_tool_data

CORPUS = ("linen_transformer", "nnx_optax", "equinox_diffrax", "numpyro_nuts", "sharded")


def median_step(path):
    return report(path, "step")["series"][0]["median_ns"]


@pytest.mark.alone
@pytest.mark.parametrize(
    "name", [CORPUS[0], *(pytest.param(name, marks=pytest.mark.corpus) for name in CORPUS[1:])]
)
def test_jax_profilers_steps_are_a_recordings(lab, tmp_path, name, capsys):
    logs = tmp_path / "logs"
    job = lab.job("profiled.job", logs, f"corpus.{name}.job", tmp_path, 2)
    folder, truth = lab.record_part(job, "--no-export", exact=False)
    job.proceed()
    with capsys.disabled():
        print(f"\n{name}: {median_step(logs) / median_step(folder):.3f} of a recording's step")

    assert median_step(logs) == pytest.approx(median_step(folder), rel=0.1)
    assert median_step(logs) == pytest.approx(truth["median_ns"], rel=0.1)
    assert counts(logs, "module").items() >= truth["launches"].items()
    assert any(line.startswith(name) and row["op_ns"] for line, row in rows(logs, "source").items())
    assert notice_kinds(logs) == {"imported"}


@pytest.mark.alone
@pytest.mark.parametrize("kind", ["transformer", "convolutional"])
def test_torch_profilers_steps_and_ops(lab, tmp_path, kind, capsys):
    job = lab.job("pytorch.profiled.job", tmp_path, kind, 30)
    folder, theirs = lab.record_part(job, "--no-export", exact=False)
    with capsys.disabled():
        print(f"\n{kind}: {median_step(tmp_path) / median_step(folder):.3f} of a recording's step")

    assert median_step(tmp_path) == pytest.approx(median_step(folder), rel=0.05)
    assert report(tmp_path, "step")["series"][0]["count"] == 30
    ours, total_us = rows(tmp_path, "op-type"), sum(us for _, us in theirs.values())
    heavy = [name for name, (_, us) in theirs.items() if "aten::" in name and us > 0.03 * total_us]
    assert heavy
    for name in heavy:
        assert ours[name]["cpu_ns"] / 1000 == pytest.approx(theirs[name][1], abs=0.02 * total_us)
    assert rows(tmp_path, "class")["Linear"]["backward_ns"] > 0


@pytest.mark.alone
def test_a_thread_that_holds_the_gil_gets_its_time(lab, tmp_path):
    job = lab.job("profiled.job", tmp_path, "profiled.with_a_producer")
    spent_ns, _ = job.proceed(), job.proceed()
    document = report(tmp_path, "function")
    assert rows(tmp_path, "function")["prepare"]["cpu_ns"] == pytest.approx(spent_ns, rel=0.2)
    assert document["account"][0]["dispatch_ns"] < 0.15 * document["account"][0]["wall_ns"]


def test_the_rigs_kernels_are_those_of_xprof(lab, tmp_path):
    job = lab.gpu_job("profiled.job", tmp_path, "gpu.steps", 12, env=on_rig())
    job.proceed(), job.proceed()
    [path] = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(path)], "kernel_stats", {})
    theirs = sorted(row["total_duration_us"] for row in as_dicts(json.loads(data)))
    ours = sorted(
        row["gpu_ns"] / 1000 for row in report(tmp_path, "kernel")["rows"] if row["gpu_ns"]
    )
    assert ours == pytest.approx(theirs, rel=0.01)
    wave = rows(tmp_path, "scope")["jit(model)/wave"]
    assert wave["gpu_ns"] == pytest.approx(12 * DURATIONS["wave"], rel=0.01)
    assert list(counts(tmp_path, "module").values()) == [12]


def launches_of(path):
    """Leaves out counts that are not exact."""
    listed = report(path, "module")["rows"]
    return {
        r["name"]: r["count"] for r in listed if r["count"] and r["count_min"] == r["count_max"]
    }


@pytest.mark.stored
def test_our_own_xspace_gives_the_same_launches(tmp_path):
    compared = 0
    for number, capture in enumerate(sorted((ROOT / "tests/captures").rglob("capture.jscope"))):
        if launches := launches_of(capture):
            jitscope("export", capture, "--format", "xspace", "-o", tmp_path / str(number))
            again = launches_of(tmp_path / str(number))
            assert {name: again.get(name) for name in launches} == launches, capture
            compared += 1
    assert compared > 20
