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
