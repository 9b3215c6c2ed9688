"""Ordinary programs on the rig, attached to late, with XLA's own flags and the default budget."""

import pytest
from support.lines import line_of
from support.processes import notices_of_the_job, report, rows

pytestmark = [pytest.mark.alone, pytest.mark.rig]

SECONDS = 2


def record(lab, kernel_us, *job):
    job = lab.gpu_job("gpu.counted", *job, SECONDS, env={"STANDIN_KERNEL_US": str(kernel_us)})
    folder, truth = lab.record_part(job, "--gpu", "--no-export", exact=False)

    steps = report(folder, "step")
    assert steps["series"][0]["median_ns"] == pytest.approx(truth["median_ns"], rel=0.1)
    assert [finding["kind"] for finding in steps["findings"]] == ["gpu_bound"]
    assert all("CUPTI's own" in n or "to stay within" in n for n in notices_of_the_job(steps))

    kernels = [row for row in report(folder, "kernel")["rows"] if row["gpu_ns"]]
    kernel_ns = sum(row["gpu_ns"] for row in kernels if not row["name"].startswith("Mem"))
    assert kernel_ns == truth["kernel_ns"]
    return folder, truth


def share_with_a_line(folder, file):
    ops = [row for row in report(folder, "op")["rows"] if row["gpu_ns"]]
    placed = [
        row["gpu_ns"]
        for row in ops
        if any(line.startswith(file) for line in row.get("sources", []))
        and not any("unknown" in scope for scope in row["scopes"])
    ]
    return sum(placed) / sum(row["gpu_ns"] for row in ops)


@pytest.mark.parametrize(
    ("name", "tag", "flops"),
    [
        ("two_products", "large", 2 * 512 * 256 * 4096),
        pytest.param("nnx_layers", "wide", 2 * 512 * 256 * 2048, marks=pytest.mark.slow),
    ],
)
def test_a_small_program(lab, name, tag, flops):
    folder, truth = record(lab, 3000, "gpu.synchronous", name)
    assert share_with_a_line(folder, "gpu.py") > 0.98
    heaviest = max(report(folder, "op")["rows"], key=lambda row: row.get("flops") or 0)
    assert (heaviest["flops"], heaviest["count"]) == (flops, truth["steps"])
    assert heaviest["sources"][0] == line_of(tag, "gpu.py")


@pytest.mark.slow
def test_a_flax_transformer_with_a_cold_and_a_warm_cache(lab, tmp_path):
    for _ in ("cold", "warm"):
        folder, truth = record(lab, 300, "corpus.linen_transformer.job", tmp_path)
        assert share_with_a_line(folder, "linen_transformer.py") > 0.98
        assert rows(folder, "module")["jit_train_step"]["count"] == truth["steps"]
        assert rows(folder, "source")[line_of("up", "corpus/linen_transformer.py")]["gpu_ns"]
        assert rows(folder, "scope")["jit(train_step)/Transformer/Block_1/up"]["gpu_ns"]


def test_lines_that_launch_one_function_each_get_their_own_time(lab):
    job = lab.gpu_job("gpu_lines.accumulates", 3, env={"STANDIN_KERNEL_US": "20"})
    folder, truth = lab.record_part(job, "--gpu", "--no-export", exact=False)
    lines = rows(folder, "source")
    for tag, kernels in ("many adds", 156), ("few adds", 4):
        assert lines[line_of(tag, "gpu_lines.py")]["gpu_ns"] == pytest.approx(
            truth["steps"] * kernels * 20_000, rel=0.1
        )
    [series] = report(folder, "step")["series"]
    assert series["gpu_ns"] / series["gpu_wall_ns"] == pytest.approx(truth["busy"], abs=0.04)


def test_a_file_that_only_a_gpus_ops_name_is_on_the_page(lab, tmp_path):
    folder, _ = lab.record_part(
        lab.gpu_job("gpu_lines.in_another_file", tmp_path), "--gpu", exact=False
    )
    assert "+ MARKER" in (folder / "report.html").read_text()
