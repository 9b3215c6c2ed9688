"""Device time from a PJRT plugin's own profiler: CUDA's real one on the rig, and a made-up one."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support.gpu import DURATIONS, NO_GRAPHS, await_status, on_rig, tell
from support.processes import JOBS, jitscope, notice_kinds, notices, report, rows, wait_until

pytestmark = pytest.mark.rig

PLUGIN = "--gpu", "--plugin-profiler"
STEPS = 20
KERNEL_NS = 400_000
TRACING = 11  # the helper's status
MISLEADING = {"no_cuda", "no_gpu_time", "unknown_back_end", "cupti_cost", "lost_gpu_records"}


def device_rows(folder, view):
    """XLA names a C++ kernel with its type and its parameters, and CUPTI's route does not."""
    return {
        re.sub(r"^void (.*)\(\w*\)$", r"\1", row["name"]): (row.get("count"), row["gpu_ns"])
        for row in report(folder, view)["rows"]
        if row["gpu_ns"]
    }


def check_scopes(folder):
    found = {name: ns for name, (_, ns) in device_rows(folder, "scope").items()}
    expected = {f"jit(model)/{scope}": STEPS * ns for scope, ns in DURATIONS.items()}
    assert {name: found.get(name) for name in expected} == expected


def test_a_running_job_has_the_same_kernels_and_ops_as_with_cupti(lab):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig(NO_GRAPHS))
    recording = lab.record(*PLUGIN, "--exact", "-p", job.pid)
    time.sleep(2)  # the first piece has the module's HLO, and no work
    job.proceed()
    recording.stop()
    folder = recording.folder
    reference, _ = lab.record_part(job, "--gpu")

    check_scopes(folder)
    for view in "kernel", "op", "module", "scope", "source":
        assert device_rows(folder, view) == device_rows(reference, view), view
    ours, theirs = (report(each, "op")["rows"][0] for each in (folder, reference))
    for field in "flops", "shape", "operand_shapes":
        assert ours[field] and ours[field] == theirs[field], field
    assert "plugin_profiler_cost" in notice_kinds(folder)
    assert not notice_kinds(folder) & MISLEADING

    # The probes time each execution, and the plugin the calls in it and their kernels.
    [(count, earliest)] = lab.perfetto(folder).query("""
        select count(*), min(kernel.ts - call.ts)
        from flow join slice call on slice_out = call.id join slice kernel on slice_in = kernel.id
        join slice run on run.name = 'jit_model' and run.track_id = call.track_id
            and call.ts > run.ts and call.ts + call.dur < run.ts + run.dur""")
    assert count == 5 * STEPS and abs(earliest) < 50_000
    assert report(folder, "idle")["rows"][0]["cause"] == "input"


def test_the_kernels_of_cuda_graphs_have_their_ops_as_in_a_kept_graph(lab):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig())
    folder, _ = lab.record_part(job, *PLUGIN)
    reference, _ = lab.record_part(job, "--gpu", "--keep-graphs")
    assert rows(folder, "module")["jit_model"]["gpu_ns"] == STEPS * sum(DURATIONS.values())
    for view in "kernel", "op":
        assert device_rows(folder, view) == device_rows(reference, view), view


def test_a_plugin_of_another_name_needs_no_flag(lab, tmp_path):
    code = "import jax_plugins.xla_cuda13 as plugin; print(plugin.__path__[0])"
    source = Path(subprocess.check_output([lab.rig, "-c", code], text=True).strip())
    copy = tmp_path / "jax_plugins/xla_other/xla_other_plugin.so"
    copy.parent.mkdir(parents=True)
    shutil.copyfile(source / "xla_cuda_plugin.so", copy)
    lab.at_end(copy.unlink)

    job = lab.gpu_job("plugins.renamed", copy, STEPS, env=on_rig(NO_GRAPHS))
    assert "xla_cuda_plugin" not in Path(f"/proc/{job.pid}/maps").read_text()
    folder, _ = lab.record_part(job, "--gpu")
    check_scopes(folder)
    assert "plugin_profiler_cost" in notice_kinds(folder)
    assert not notice_kinds(folder) & (MISLEADING - {"unknown_back_end"})
    assert "device time is unavailable" not in notices(folder)


def test_the_jobs_memory_stays_flat_over_many_pieces(lab):
    kernel_ns = 2000
    env = on_rig(NO_GRAPHS, STANDIN_KERNELS="", STANDIN_KERNEL_US=kernel_ns / 1000)
    job = lab.gpu_job("plugins.busy", env=env)
    recording = lab.record(*PLUGIN, "--no-export", "-p", job.pid)
    sizes = [job.proceed() for _ in range(24)]
    recording.stop()

    quality = report(recording.folder, "kernel")["quality"]
    assert quality["gpu_records"] > 200_000 and quality["lost_gpu_records"] == 0
    # The plugin holds over 500 bytes for each kernel of a piece.
    assert max(sizes[16:]) - max(sizes[4:12]) < 50 * quality["gpu_records"]
    kinds = notice_kinds(recording.folder)
    assert "gpu_activity_paused" in kinds and "plugin_piece_lost" not in kinds


def test_work_that_a_stop_loses_is_not_idle_time(lab):
    """The GPU is never idle, and has 80 ms of work queued at each stop."""
    env = on_rig(NO_GRAPHS, STANDIN_KERNELS="", STANDIN_KERNEL_US=2000)
    job = lab.gpu_job("plugins.never_idle", env=env)
    recording = lab.record(*PLUGIN, "--no-export", "-p", job.pid, "-d", "6s")
    recording.wait()

    document = report(recording.folder, "idle")
    assert document["quality"]["gpu_records"] > 2000
    assert sum(row["total_ns"] for row in document["rows"]) < 50e6
    assert "gpu_activity_paused" in notice_kinds(recording.folder)


@pytest.fixture
def job(lab):
    env = on_rig(STANDIN_KERNELS="", STANDIN_KERNEL_US=KERNEL_NS / 1000)
    return lab.gpu_job("gpu_profilers.obeys", "jax", env=env)


def check_its_trace(job, kernels):
    assert kernels > 0
    assert tell(job, "stop") == pytest.approx([KERNEL_NS] * kernels, rel=0.01)


def check_ours(folder, kernels):
    assert sum(ns for _, ns in device_rows(folder, "kernel").values()) == kernels * KERNEL_NS


def test_the_jobs_profiler_starts_during_the_recording(lab, job):
    recording = lab.record(*PLUGIN, "--no-export", "-p", job.pid)
    kernels = tell(job, "steps")
    seen = tell(job, "start", "steps")
    time.sleep(0.5)
    check_its_trace(job, seen)
    await_status(job, TRACING)
    kernels += tell(job, "steps")
    recording.stop()
    check_its_trace(job, tell(job, "start", "steps"))

    check_ours(recording.folder, kernels)
    assert {"plugin_profiler_gave_way", "gpu_activity_paused"} <= notice_kinds(recording.folder)
    assert max(row["max_ns"] for row in report(recording.folder, "idle")["rows"]) < 0.5e9


def test_the_jobs_profiler_is_running_when_the_recording_starts(lab, job):
    seen = tell(job, "start", "steps")
    recording = lab.record(*PLUGIN, "--no-export", "-p", job.pid)
    check_its_trace(job, seen + tell(job, "steps"))
    await_status(job, TRACING)
    kernels = tell(job, "steps")
    recording.stop()
    check_ours(recording.folder, kernels)
    assert "plugin_profiler_gave_way" in notice_kinds(recording.folder)


def test_the_plugins_profiler_stops_when_jitscope_is_killed(lab, job):
    recording = lab.record(*PLUGIN, "-p", job.pid)
    assert tell(job, "steps", "is_traced")
    recording.kill()
    wait_until(lambda: not tell(job, "is_traced"))
    time.sleep(0.5)
    assert not tell(job, "steps", "is_traced")
    check_its_trace(job, tell(job, "start", "steps"))


def test_a_job_that_exits_hands_over_its_last_piece(lab, job):
    recording = lab.record(*PLUGIN, "--no-export", "-p", job.pid)
    kernels = tell(job, "steps")
    job.process.stdin.close()
    assert job.process.wait() == 0
    recording.wait()
    check_ours(recording.folder, kernels)


def test_under_the_agent(lab, job):
    agent = lab.agent(*PLUGIN, "-p", job.pid)
    kernels = 0
    for _ in range(2):
        await_status(job, TRACING)
        kernels += tell(job, "steps")
        check_its_trace(job, tell(job, "start", "steps"))
    agent.stop()
    folder = agent.dump(lab.folder())
    check_ours(folder, kernels)
    assert "gpu_activity_paused" in notice_kinds(folder)


def test_a_command_is_traced_once_it_has_a_client(lab):
    folder = lab.folder()
    command = lab.gpu_command("gpu.from_the_start", 300)
    jitscope("record", *PLUGIN, "--no-export", "-o", folder, "--", *command, env=on_rig())
    assert rows(folder, "module")["jit_model"]["gpu_ns"] > 200 * sum(DURATIONS.values())


def made_up_job(lab, folder, profile=b"", fault=""):
    library = folder / "libtpu.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, JOBS / "plugin.c"], check=True)
    (folder / "profile").write_bytes(profile)
    env = {"PLUGIN_PROFILE": str(folder / "profile"), "PLUGIN_FAULT": fault}
    return lab.job("plugins.made_up", library, env=env)


def test_its_profiler_runs_only_while_the_plugin_has_a_client(lab, tmp_path):
    job = made_up_job(lab, tmp_path)
    folder = lab.folder()
    jitscope("record", "--gpu", "--no-export", "-d", "0.5s", "-o", folder, "-p", job.pid)
    assert tell(job, "look") == {"profilers": 0, "starts": 0}
    assert "ran JAX on a TPU or another PJRT plugin" in notices(folder)

    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    for _ in range(2):
        tell(job, "create")
        await_status(job, TRACING)
        after = tell(job, "destroy")
        time.sleep(0.3)
        assert after["profilers"] == 0 and tell(job, "look") == after
    recording.stop()
    assert after["starts"] >= 2
    assert not notice_kinds(recording.folder) & {"no_cuda", "plugin_profiler_failed"}


def message(*fields):
    """Each is a number and its value: an int, a str or a message."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    def encode(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(encode(*field) for field in fields)


def tpu_profile(warning):
    """One run of a module, whose one op takes 2 ms. Its times count from the profile's start."""
    lines = {1: "XLA Modules", 2: "XLA Ops"}
    names = {1: "jit_step(7)", 2: "%fusion.1 = f32[8]{0} fusion(f32[8]{0} %x)"}
    plane = [(2, "/device:TPU:0")]
    for key, name in names.items():
        event = message((1, key), (2, 10**9), (3, 2 * 10**9))
        plane.append((3, message((1, key), (2, lines[key]), (4, event))))
        plane.append((4, message((1, key), (2, message((1, key), (2, name))))))
    return message((1, message(*plane)), (3, warning))


@pytest.mark.parametrize("options", [[], ["--helper-only"]])
def test_a_tpus_ops_and_its_profilers_warnings_are_recorded(lab, tmp_path, options):
    job = made_up_job(lab, tmp_path, tpu_profile("3 events were dropped"))
    tell(job, "create")
    recording = lab.record("--gpu", *options, "-p", job.pid)
    wait_until(lambda: tell(job, "look")["starts"] == 2)
    time.sleep(0.1)
    recording.stop()
    assert device_rows(recording.folder, "op") == {"fusion.1": (2, 4_000_000)}
    assert "the plugin's profiler says: 3 events were dropped" in notices(recording.folder)
    assert not notice_kinds(recording.folder) & MISLEADING


@pytest.mark.parametrize(
    ("fault", "profile", "kind", "cause"),
    [
        ("extension", b"", "plugin_profiler_failed", "has no profiler"),
        ("start", b"", "plugin_profiler_failed", "the tracer is taken"),
        ("size", b"\xff", "plugin_piece_lost", "too large"),
        ("", b"\x0a\x7f\x12\x03", "plugin_piece_lost", "damaged"),
    ],
)
def test_a_plugin_that_fails_gives_a_notice(lab, tmp_path, fault, profile, kind, cause):
    job = made_up_job(lab, tmp_path, profile, fault)
    tell(job, "create")
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    recording.stop()
    details = report(recording.folder, "kernel")["notice_details"]
    [notice] = [notice for notice in details if notice["kind"] == kind]
    assert cause in notice["cause"]
    assert tell(job, "look")["profilers"] == 0


@pytest.mark.parametrize("options", [[], ["--gpu", "--keep-cupti"]])
@pytest.mark.parametrize("command", ["record", "agent"])
def test_the_flag_needs_gpu_and_not_cupti(command, options):
    result = jitscope(command, "--plugin-profiler", *options, "--all", status=2)
    assert "--plugin-profiler needs --gpu" in result.stderr
