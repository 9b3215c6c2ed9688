"""Samples go to the right op, scope and line, or say why not."""

import os
import re
from pathlib import Path

import pytest
from support.lines import line_of
from support.pprof import traces
from support.processes import ROOT, cpu_seconds, notices, report, rows, stolen_ns, wait_until

pytestmark = pytest.mark.runtime

XLA_ROLES = (None, "runtime", "pool", "unattributed")


def test_fused_scopes_are_all_listed_and_marked_as_shared(lab, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.fused", 1), exact=False)
    scopes, sources, ops = (report(folder, view)["rows"] for view in ("scope", "source", "op"))
    for pair in ("first", "second"), ("up", "down"):
        op = next(row for row in ops if line_of(pair[0]) in row.get("sources", []))
        assert op["shared"]
        assert set(pair) <= {scope.rpartition("/")[2] for scope in op["scopes"]}
        for tag in pair:
            [scope] = [row for row in scopes if row["name"].endswith(f"/{tag}")]
            [source] = [row for row in sources if row["name"] == line_of(tag)]
            for row in scope, source:
                assert row["shared"]
                assert row["shared_ns"] == row["cpu_ns"] >= op["cpu_ns"] > 0
    assert "shared" not in rows(folder, "scope")["jit(chain)"]
    assert lab.perfetto(folder).counts()["first + second"] > 0


@pytest.mark.parametrize("kind", ["kernel", "library"])
def test_identical_layers_each_get_their_own_cost(lab, kind, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.twins", kind, 12), exact=False)
    scopes = rows(folder, "scope")
    total = scopes["jit(stack)"]["cpu_ns"]
    shares = [
        scopes[f"jit(stack)/{name}"]["cpu_ns"] / total for name in ("once", "twice", "thrice")
    ]
    assert shares == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=0.07)
    assert not any(row.get("shared") for row in scopes.values())
    assert scopes.get("unattributed", {"cpu_ns": 0})["cpu_ns"] < 0.05 * total


def test_a_backward_pass_is_under_its_layer(lab, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.gradient", 1))
    scopes = rows(folder, "scope")
    for layer in "jit(loss)/layer0", "jit(loss)/layer1":
        backward = scopes[f"{layer}/transpose(jvp)"]["cpu_ns"]
        assert 0 < backward == scopes[layer]["backward_ns"] < scopes[layer]["cpu_ns"]


@pytest.mark.parametrize("name", ["scopes", "train"])
def test_a_default_recording_names_unwinds_and_attributes(lab, tmp_path, name, needs_ops):
    job = lab.start([lab.python, ROOT / "tests/bench/jobs.py", name, tmp_path / "steps"])
    recording = lab.record("-p", job.pid, "--no-export")
    before = cpu_seconds(job.pid)
    wait_until(lambda: cpu_seconds(job.pid) > before + 4)
    used_ns = 1e9 * (cpu_seconds(job.pid) - before)
    recording.stop()
    document = report(recording.folder, "op")
    quality = document["quality"]
    assert quality["sampled_ns"] == pytest.approx(used_ns, rel=0.25)
    # OpenBLAS's threads spin between its calls, which on two cores is half of the job's time.
    threads = report(recording.folder, "thread")["rows"]
    openblas_ns = sum(row["cpu_ns"] for row in threads if row["name"] == "OpenBLAS pool")
    op_ns = sum(row["cpu_ns"] for row in document["rows"] if "role" not in row)
    assert op_ns > (used_ns - openblas_ns) / 2
    assert quality["unnamed_samples"] <= 0.02 * quality["samples"]
    assert quality["broken_stacks"] <= 0.05 * quality["samples"]
    in_xla = [row for row in document["rows"] if row.get("role") in XLA_ROLES]
    lost = sum(row["cpu_ns"] for row in in_xla if row["name"] == "unattributed")
    assert lost <= 0.05 * sum(row["cpu_ns"] for row in in_xla)


def test_work_that_xla_removed_gets_a_notice(lab, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.dead_work"))
    assert "jit_forgets ran no ops, or only copies: XLA removes work" in notices(folder)
    assert notices(folder).count("ran no ops") == 1


def test_names_stay_right_when_addresses_are_reused(lab, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.generations", 8))
    kernels = {}
    for frames, _ in traces(folder):
        for n in re.findall(r"^generation(\d+)$", "\n".join(frames), re.MULTILINE):
            found = {f.split()[0] for f in frames if f.endswith(" generated code")}
            kernels.setdefault(int(n), set()).update(found)
    assert sorted(kernels) == list(range(8))
    for n, names in kernels.items():
        assert names
        assert all(("cos" in name) == (n % 2 == 1) for name in names), (n, names)


def cpu_times(pid):
    return {
        int(tid): int(Path(f"/proc/{pid}/task/{tid}/schedstat").read_text().split()[0])
        for tid in os.listdir(f"/proc/{pid}/task")
    }


@pytest.mark.alone
def test_every_thread_is_shown_while_python_waits(lab):
    job = lab.job("inside.nested", 150)
    earliest = stolen_ns()
    recording = lab.record("-p", job.pid, "--no-export")
    before, stolen_before = cpu_times(job.pid), stolen_ns()
    job.proceed()
    used = {tid: time - before.get(tid, 0) for tid, time in cpu_times(job.pid).items()}
    stolen = stolen_ns() - stolen_before
    recording.stop()
    most_stolen = stolen_ns() - earliest

    document = report(recording.folder, "thread")
    threads = {row["tid"]: row for row in document["rows"]}
    assert set(threads) == set(used)
    total = sum(used.values())
    # The kernel's CPU times leave stolen time out, and a timeline's cannot.
    assert stolen <= document["quality"]["stolen_ns"] <= most_stolen
    for tid in (tid for tid, time in used.items() if time > total / 10):
        assert 0.9 * used[tid] < threads[tid]["cpu_ns"] < 1.1 * used[tid] + stolen
        assert threads[tid]["name"] != threads[job.pid]["name"]
    assert 0.9 * total < document["quality"]["sampled_ns"] < 1.1 * total + stolen


def test_python_native_and_kernel_frames_are_in_call_order(lab):
    folder, _ = lab.record_part(lab.job("inside.python_threads"))
    found = traces(folder)
    burning = [frames for frames, _ in found if f"burn {line_of('burn')}" in frames]
    assert burning
    for frames in burning:
        outer = frames.index(f"python_threads {line_of('outer')}")
        assert frames[outer + 1] == f"through_c {line_of('through_c')}"
        assert frames.index(f"burn {line_of('burn')}") > outer + 1

    reading = [f for f, _ in found if f"in_kernel {line_of('read')}" in f and "kernel" in f[-1]]
    assert any("vfs_read kernel" in frames for frames in reading)
    assert all(frames[0].startswith("Thread._bootstrap ") for frames in reading)
    sources = rows(folder, "source")
    for tag in "burn", "read":
        assert sources[line_of(tag)]["cpu_ns"] == pytest.approx(0.4e9, rel=0.3)
