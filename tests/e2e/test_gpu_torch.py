"""PyTorch on the rig, in the shapes that real traces have."""

import pytest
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
