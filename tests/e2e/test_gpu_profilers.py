"""jitscope and the job's own profiler share CUPTI: the real jax.profiler and torch.profiler."""

import pytest
from support.gpu import TORCH_RIG, await_status, on_driver, on_rig, tell
from support.processes import ROOT, notice_kinds, notices, report, rows

pytestmark = pytest.mark.rig

KERNEL_NS = 400_000
TRACING = 1  # the helper's status


@pytest.fixture(params=["jax", "torch"])
def job(lab, request):
    command = lab.gpu_command("gpu_profilers.obeys", request.param)
    command[0] = TORCH_RIG if request.param == "torch" else command[0]
    return lab.start(command, on_rig(STANDIN_KERNELS="", STANDIN_KERNEL_US=KERNEL_NS / 1000))


def check_its_trace(job, kernels):
    assert kernels > 0
    assert tell(job, "stop") == pytest.approx([KERNEL_NS] * kernels, rel=0.01)


def check_its_profiler(job):
    check_its_trace(job, tell(job, "start", "steps"))


def check_ours(folder, kernels):
    found = [row for row in rows(folder, "kernel").values() if row["gpu_ns"] and not row["bytes"]]
    assert sum(row["count"] for row in found) == kernels
    assert sum(row["gpu_ns"] for row in found) == pytest.approx(kernels * KERNEL_NS, rel=0.001)
    assert report(folder, "kernel")["quality"]["lost_gpu_records"] == 0


def test_it_starts_during_the_recording_and_again_after_it(lab, job):
    recording = lab.record("--gpu", "--exact", "-p", job.pid)
    kernels = tell(job, "steps")
    check_its_profiler(job)
    await_status(job, TRACING)
    kernels += tell(job, "steps")
    recording.stop()
    check_its_profiler(job)

    folder = recording.folder
    check_ours(folder, kernels)
    kinds = notice_kinds(folder)
    assert {"cupti_gave_way", "gpu_activity_paused"} <= kinds
    assert not kinds & {"cupti_failed", "gpu_time_without_op", "gpu_work_queued_before"}
    document = report(folder, "idle")
    [pause] = [n for n in document["notice_details"] if n["kind"] == "gpu_activity_paused"]
    assert pause["pid"] == job.pid
    # The helper waits for half a second after the profiler's last call.
    assert max(row["max_ns"] for row in document["rows"]) < 0.5e9
    # Each kernel starts just after its launch, by whichever clock CUPTI had then.
    [(earliest, latest)] = lab.perfetto(folder).query("""
        select min(kernel.ts - call.ts), max(kernel.ts - call.ts - call.dur)
        from flow join slice call on slice_out = call.id join slice kernel on slice_in = kernel.id
        where call.name like 'cu%'""")
    assert earliest > -50_000 and latest < 10 * KERNEL_NS


def test_it_is_running_when_the_recording_starts(lab, job):
    seen = tell(job, "start", "steps")
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    check_its_trace(job, seen + tell(job, "steps"))
    await_status(job, TRACING)
    kernels = tell(job, "steps")
    recording.stop()
    check_ours(recording.folder, kernels)
    assert "cannot be recorded until CUPTI is free" in notices(recording.folder)


def test_it_has_finished_before_the_recording(lab, job):
    check_its_profiler(job)
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    kernels = tell(job, "steps")
    recording.stop()
    check_ours(recording.folder, kernels)
    assert not notice_kinds(recording.folder) & {"cupti_failed", "gpu_activity_paused"}
    check_its_profiler(job)


def test_it_starts_while_an_idle_job_keeps_cupti_from_being_finalized(lab, job):
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    tell(job, "steps")
    recording.stop()
    check_its_profiler(job)


def test_under_the_agent(lab, job):
    agent = lab.agent("--gpu", "-p", job.pid)
    kernels = 0
    for _ in range(2):
        await_status(job, TRACING)
        kernels += tell(job, "steps")
        check_its_profiler(job)
    agent.stop()
    folder = agent.dump(lab.folder())
    check_ours(folder, kernels)
    assert {"cupti_gave_way", "gpu_activity_paused"} <= notice_kinds(folder)


@pytest.mark.parametrize("cuda", [12, 13])
@pytest.mark.parametrize("first_calls", [["register"], ["subscribe", "register"]])
def test_a_tool_gets_back_all_that_it_leaves_between_its_traces(lab, cuda, first_calls):
    """Kineto used to keep its subscription. This tool also registers its callbacks only once."""
    job = lab.job("cupti_tools.obeys", env=on_driver(cuda))
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    tell(job, "steps", *first_calls)
    for _ in range(2):
        assert tell(job, "enable", "steps", "stop") == {"kernels": 4}
        await_status(job, TRACING)
        tell(job, "steps")
    recording.stop()
    assert report(recording.folder, "kernel")["quality"]["gpu_records"] == 12
    assert tell(job, "steps", "enable", "steps", "stop") == {"kernels": 4}
    assert tell(job, "steps") == {"subscribed": "subscribe" in first_calls, "hooked": 1}


def test_kineto_is_left_alone_where_cupti_cannot_say_that_it_has_finished(lab, tmp_path):
    """The helper knows PyTorch by the name of a library."""
    (tmp_path / "libtorch_cpu.so").symlink_to(ROOT / "build/cuda12/libcudnn.so.9")
    job = lab.job("cupti_tools.obeys", tmp_path / "libtorch_cpu.so", env=on_driver(12))
    tell(job, "register", "enable", "steps")
    recording = lab.record("--gpu", "--no-export", "-p", job.pid)
    assert tell(job, "steps", "stop") == {"kernels": 8}
    await_status(job, TRACING)
    tell(job, "steps")
    recording.stop()
    assert "torch.profiler has run" in notices(recording.folder)
    assert report(recording.folder, "kernel")["quality"]["gpu_records"] == 4
