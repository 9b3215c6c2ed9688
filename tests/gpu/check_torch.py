"""Checks jitscope on a PyTorch job on a GPU, whose modules run the same kernels 1, 2 and 4 times.

It needs PyTorch with CUDA, root and BPF, but no network.
"""

import importlib.util
import math
import signal
import sys
from pathlib import Path

from processes import Job, attached, end
from results import Results, make_parser

TIME_LIMIT = 120  # seconds
COMMAND = [sys.executable, Path(__file__).with_name("torch_job.py")]
SHARES = {"small": 1 / 7, "medium": 2 / 7, "large": 4 / 7}


def check_ops(results, folder, count, is_exact):
    document = results.report(folder, "op")
    ops = [row for row in document["rows"] if row["gpu_ns"]]
    named = sum(row["gpu_ns"] for row in ops if row["name"].startswith("aten::") and row["sources"])
    share = named / max(sum(row["gpu_ns"] for row in ops), 1)
    results.expect(share >= 0.95, f"{share:.1%} of the GPU's time has an op and a line")

    products = [row for row in ops if row["name"] == "aten::mm"]
    for name, is_backward in ("forward", False), ("backward", True):
        own = [row for row in products if row["scopes"][0].endswith("(backward)") == is_backward]
        total = max(sum(row["gpu_ns"] for row in own), 1)
        found = {
            part: sum(row["gpu_ns"] for row in own if row["op_name"].startswith(f"Net/{part}/"))
            / total
            for part in SHARES
        }
        error = max(abs(found[part] - SHARES[part]) for part in SHARES)
        shown = ", ".join(f"{part} {share:.1%}" for part, share in found.items())
        results.expect(error < (0.02 if is_exact else 0.07), f"the {name} products are {shown}")
    if is_exact:
        runs = sum(row["count"] for row in products)
        results.expect(runs == 21 * count, f"{runs} products of {21 * count}")


def check(results, job):
    results.say("", f"the job runs on {job.read()}")
    plain = job.run(20)
    count = math.ceil(1e9 * results.seconds / plain["step_ns"])
    for name, options in ("exact", ["--exact"]), ("default", []):
        results.say("==", name)
        folder = results.out / name
        with attached(results.jitscope, job.process.pid, folder, ["--gpu", *options]):
            done = job.run(count)
        job.run(20)  # CUPTI is finalized in these
        results.expect(done["loss"] == plain["loss"], "the job's result is as it was")
        check_ops(results, folder, count, is_exact=bool(options))
        steps = results.report(folder, "step")["series"][0]
        ratio = steps["wall_ns"] / steps["count"] / done["step_ns"]
        results.expect(0.9 < ratio < 1.1, f"the mean step is {ratio:.3f} of the job's own")
        results.say("", f"the slowdown was {done['step_ns'] / plain['step_ns']:.3f}")


def main():
    results = Results(make_parser(__doc__).parse_args(), "torch-")
    if not importlib.util.find_spec("torch"):
        results.say("skipped", f"PyTorch, which {sys.executable} lacks (set TORCH_PYTHON)")
    elif not results.has_bpf:
        results.say("skipped", "PyTorch, which takes BPF; doctor.log says why that cannot load")
    else:
        job = Job(results.out / "job.log", command=COMMAND)
        signal.signal(signal.SIGALRM, lambda *_: sys.exit("the checks took too long"))
        signal.alarm(TIME_LIMIT)
        try:
            check(results, job)
        finally:
            end(job.process)
    results.print_totals()
    sys.exit(results.results["FAILED"] > 0)


if __name__ == "__main__":
    main()
