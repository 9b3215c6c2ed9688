"""What holds a GPU job up: its GPU, or the cause of that GPU's idle time."""

import os
import sys

import pytest
from support.gpu import on_rig
from support.lines import line_of
from support.processes import jitscope, report, rows
from support.stored import stored

pytestmark = [pytest.mark.alone, pytest.mark.rig]

GPU = ("--gpu", "--no-export")
EXACT = "--gpu --exact"


@stored("gpu.py")
def record(lab, name, argument, options, *settings):
    """Each setting is one of the stand-in's, as NAME=VALUE."""
    pairs = (setting.split("=", 1) for setting in settings)
    environment = on_rig(**{f"STANDIN_{key}": value for key, value in pairs})
    job = lab.gpu_job(f"gpu.{name}", *([] if argument is None else [argument]), env=environment)
    return lab.record_part(job, "--no-export", *options.split(), exact=False)


def kinds(document):
    return [finding["kind"] for finding in document["findings"]]


@pytest.mark.stored
@pytest.mark.parametrize("options", ["--gpu", ""], ids=["--gpu", "probes alone"])
@pytest.mark.parametrize("style", ["plain", "annotated"])
def test_a_loop_that_runs_ahead_is_limited_by_its_gpu(lab, style, options):
    folder, truth = record(
        lab, "runs_ahead", style, options, "KERNELS=*cutlass*=8000", "KERNEL_US=5"
    )
    document = report(folder, "step")
    [series] = document["series"]
    assert series["name"] == ("train" if style == "annotated" else "heavy")
    assert series["median_ns"] == pytest.approx(truth["median_ns"], rel=0.1)
    assert series["execution_ns"] > 0.9 * series["wall_ns"]
    assert kinds(document) == ["gpu_bound"]
    if options:
        assert series["gpu_ns"] / series["count"] == pytest.approx(truth["gpu_ns"], rel=0.02)
    else:
        assert series["gpu_ns"] is None


def test_steps_are_even_while_the_host_is_too_busy_to_see_them_end(lab):
    environment = on_rig(STANDIN_KERNELS="*cutlass*=8000", STANDIN_KERNEL_US=5)
    job = lab.gpu_job("gpu.runs_ahead", "annotated", env=environment)
    for _ in range(3 * len(os.sched_getaffinity(0))):
        lab.start([sys.executable, "-uc", "print(0)\nwhile True: pass"])
    folder, truth = lab.record_part(job, *GPU)
    whole = [step["gpu_ns"] for step in report(folder, "step")["rows"][:-1]]
    copy_ns = 1000  # of the loss, in every tenth step
    assert whole == pytest.approx([truth["gpu_ns"]] * (truth["steps"] - 1), abs=copy_ns)
    assert not {"neighbours", "gpu_bound"} <= set(kinds(report(folder, "step")))


@pytest.mark.stored
@pytest.mark.parametrize(
    ("cause", "tags", "findings"),
    [
        ("python", ["spin", "spin too"], ["python_bound", "gpu_idle"]),
        ("input", ["input"], ["starved", "gpu_idle"]),
        ("compile", ["compile"], None),
        ("transfer", ["transfer"], None),
    ],
)
def test_idle_time_has_its_cause_and_line(lab, cause, tags, findings):
    folder, _ = record(lab, "held_up", cause, EXACT)
    document = report(folder, "idle")
    lines = [line_of(tag, "gpu.py") for tag in tags]
    right = [row for row in document["rows"] if row["cause"] == cause and row["source"] in lines]
    assert sum(r["wall_ns"] for r in right) > 0.8 * sum(r["wall_ns"] for r in document["rows"])
    assert kinds(document) == findings or findings is None


@pytest.mark.stored
def test_a_gpu_that_waits_for_launches(lab):
    folder, _ = record(lab, "dispatch_bound", 200, EXACT, "KERNELS=*=1")
    document = report(folder, "idle")
    dispatch = [row["wall_ns"] for row in document["rows"] if row["cause"] == "dispatch"]
    assert sum(dispatch) > 0.6 * sum(row["wall_ns"] for row in document["rows"])
    assert "dispatch_bound" in kinds(document)
    assert "gpu_bound" not in kinds(document)


def test_a_collective_on_four_devices(lab):
    environment = on_rig(STANDIN_DEVICES=4, STANDIN_KERNELS="nccl*=5000", STANDIN_KERNEL_US=100)
    folder, truth = lab.record_part(lab.gpu_job("gpu.sharded", 20, env=environment), *GPU)
    module = rows(folder, "module")["jit_reduce"]
    assert (module["count"], module["executions"]) == (20, 80)
    assert [device["gpu_ns"] for device in module["devices"]] == truth

    idle = [row for row in report(folder, "idle")["rows"] if row["cause"] == "collective"]
    assert sorted((row["device"], row["wall_ns"], row["source"]) for row in idle) == [
        (device, 20 * 5_000_000, line_of("across", "gpu.py")) for device in range(4)
    ]
    [collective] = report(folder, "collective")["rows"]
    assert (collective["name"], collective["source"]) == ("AllReduce", line_of("across", "gpu.py"))
    assert collective["wall_ns"] == collective["exposed_ns"] == 80 * 5_000_000
    assert "gpu_bound" not in kinds(report(folder, "step"))
    step = report(folder, "step")["rows"][10]
    assert [device["gpu_ns"] for device in step["devices"]] == [ns // 20 for ns in truth]


@pytest.mark.stored
@pytest.mark.parametrize("options", ["--gpu", ""], ids=["--gpu", "probes alone"])
def test_a_queue_that_outlasts_the_recording_brings_a_notice(lab, options):
    folder, _ = record(lab, "far_ahead", None, f"{options} --exact", "KERNELS=*cutlass*=300000")
    summary = jitscope("report", folder).stdout
    assert "ran work that was queued before the recording" in summary
    assert "Almost nothing ran" not in summary
    assert ("--gpu adds" in summary) == (not options)


@pytest.mark.stored
@pytest.mark.parametrize("options", ["--gpu", ""], ids=["--gpu", "probes alone"])
def test_gpus_that_take_turns_do_not_hide_a_busy_host(lab, options):
    folder, _ = record(
        lab, "across_devices", "", f"{options} --exact", "DEVICES=4", "KERNEL_US=12000"
    )
    assert "gpu_bound" not in kinds(report(folder, "step"))


@pytest.mark.stored
def test_a_gpu_that_waits_for_the_stage_before_it(lab):
    folder, _ = record(lab, "across_devices", "in turn", EXACT, "DEVICES=4", "KERNEL_US=8000")
    document = report(folder, "idle")
    queued = sum(row["wall_ns"] for row in document["rows"] if row["cause"] == "queued")
    assert queued > 0.9 * sum(row["wall_ns"] for row in document["rows"])
    [finding] = document["findings"]
    assert finding["kind"] == "gpu_bound" and "transfers" not in finding["next_step"]


def test_a_prefetched_copy_is_not_given_the_main_threads_line(lab):
    folder, _ = lab.record_part(lab.gpu_job("gpu.prefetches", env=on_rig()), *GPU)
    copies = [row for row in report(folder, "idle")["rows"] if "MemcpyH2D" in row["name"]]
    assert sum(row["count"] for row in copies) >= 25
    assert {row["source"] for row in copies} <= {None, line_of("prefetch", "gpu.py")}
