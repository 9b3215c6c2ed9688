"""PyTorch on the rig, in the shapes that real traces have."""

import pytest
from support.lines import line_of
from support.processes import report, rows

pytestmark = pytest.mark.alone


def record(lab, kernel_us, name, *arguments, flags=("--gpu",)):
    env = {"STANDIN_KERNEL_US": str(kernel_us)}
    job = lab.gpu_job(f"pytorch.on_gpu.{name}", *arguments, env=env)
    return lab.record_part(job, *flags, "--no-export", exact=False)


def test_ops_that_only_queue_work_are_dispatch_on_any_thread(lab):
    folder, truth = record(lab, 2, "plain", 20, 1.5)
    [series] = report(folder, "step")["series"]
    assert truth["busy"] < 0.3
    assert series["execution_ns"] / series["wall_ns"] == pytest.approx(truth["busy"], abs=0.06)
    assert series["dispatch_ns"] > series["python_ns"]

    idle = report(folder, "idle")["rows"]
    unknown_ns = sum(row["wall_ns"] for row in idle if row["cause"] == "unknown")
    assert unknown_ns < 0.02 * sum(row["wall_ns"] for row in idle)

    net = rows(folder, "scope")["Sequential"]
    assert 0.5 < net["backward_ns"] / net["gpu_ns"] < 0.9


def test_a_host_that_a_full_queue_holds_back_is_limited_by_the_gpu(lab):
    folder, truth = record(lab, 200, "plain", 4, 1.5)
    assert truth["busy"] > 0.95
    assert [finding["kind"] for finding in report(folder, "step")["findings"]] == ["gpu_bound"]


def line(tag):
    return line_of(tag, "pytorch/on_gpu.py")


def findings(folder):
    return {finding["kind"]: finding for finding in report(folder, "step")["findings"]}


WITH_AND_WITHOUT = pytest.mark.parametrize("flags", [["--gpu"], []], ids=["--gpu", "probes alone"])


@WITH_AND_WITHOUT
def test_a_sync_in_each_step_is_named_with_what_it_costs(lab, flags):
    folder, truth = record(lab, 400, "reads_its_loss", 1, 7, 2, flags=flags)
    found = findings(folder)
    assert next(iter(found)) == "gpu_sync" and "python_bound" not in found
    assert found["gpu_sync"]["source"] == line("item")
    overlap = min(truth["busy"], 7e6 / truth["step_ns"])
    assert found["gpu_sync"]["cost_ns"] / 2e9 == pytest.approx(overlap, abs=0.1)


@WITH_AND_WITHOUT
def test_a_sync_costs_nothing_if_the_host_has_nothing_else_to_do(lab, flags):
    folder, _ = record(lab, 1000, "reads_its_loss", 1, 0, 1.5, flags=flags)
    assert list(findings(folder)) == ["gpu_bound"]


@WITH_AND_WITHOUT
def test_steps_last_as_long_as_their_work(lab, flags):
    folder, truth = record(lab, 400, "reads_its_loss", 10, 0, 2, flags=flags)
    [series] = report(folder, "step")["series"]
    assert series["median_ns"] == pytest.approx(truth["step_ns"], rel=0.1)
    assert series["p90_ns"] < 1.3 * truth["step_ns"]


def test_an_idle_gpu_comes_with_the_hosts_line(lab):
    folder, truth = record(lab, 200, "reads_its_loss", 0, 8, 2)
    idle = findings(folder)["gpu_idle"]
    assert idle["source"] in (line("spin"), line("spin too"))
    assert "running Python in `busy_for`" in idle["evidence"]
    percent = float(idle["evidence"].split("%")[0].split()[-1])
    assert percent == pytest.approx(100 * (1 - truth["busy"]), abs=5) and percent > 50


@pytest.mark.parametrize("kind", ["pageable", "pinned"])
def test_a_pageable_copy_has_its_line_and_its_bytes(lab, kind):
    folder, _ = record(lab, 20, "copies", kind, 2)
    assert rows(folder, "source")[line("copy")]["gpu_share"] > 0.85
    found = findings(folder)
    assert ("pageable_copy" in found) == (kind == "pageable")
    if kind == "pageable":
        assert found["pageable_copy"]["source"] == line("copy")
        assert "95.37 MiB" in found["pageable_copy"]["evidence"]
        assert found["pageable_copy"]["cost_ns"] > 0.8 * 2e9


@WITH_AND_WITHOUT
def test_syncs_at_several_lines_are_found_beside_a_wait_for_input(lab, flags):
    folder, truth = record(lab, 400, "reads_twice", 2, flags=flags)
    found = findings(folder)
    assert found["gpu_sync"]["cost_ns"] / 2e9 == pytest.approx(truth["busy"], abs=0.1)
    assert "starved" in found


def test_steps_that_are_shorter_than_a_sample_share_their_wait(lab):
    folder, truth = record(lab, 8000, "tiny_steps", 2, flags=())
    [series] = report(folder, "step")["series"]
    assert series["median_ns"] == pytest.approx(truth["step_ns"], rel=0.1)
