"""Checks jitscope on a PyTorch job on a GPU, whose modules run the same kernels 1, 2 and 4 times.

It needs PyTorch with CUDA, root and BPF, and a C compiler for Triton, but no network.
"""

import importlib.util
import math
import sys
import time
from pathlib import Path

from processes import RESUME_SECONDS, Job, attached
from results import Results, make_parser

CHECK_LIMIT = 180  # seconds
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


class Checks(Results):
    def start_job(self):
        self.job = Job(self.out / "job.log", command=COMMAND)
        self.say("", f"the job runs on {self.job.read()}")

    def warm_up(self, **style):
        """Returns a run with no profiler, and the number of steps in a recording."""
        self.job.run(3, **style)
        plain = self.job.run(20, **style)
        return plain, math.ceil(1e9 * self.seconds / plain["step_ns"])

    def record(self, folder, options, **style):
        """Returns the number of steps."""
        plain, count = self.warm_up(**style)
        with attached(self.jitscope, self.job.process.pid, folder, ["--gpu", *options]):
            done = self.job.run(count, **style)
        self.job.run(20, **style)  # CUPTI is finalized in these
        self.expect(done["loss"] == plain["loss"], "the job's result is as it was")
        steps = self.report(folder, "step")["series"][0]
        ratio = steps["wall_ns"] / steps["count"] / done["step_ns"]
        self.expect(0.9 < ratio < 1.1, f"the mean step is {ratio:.3f} of the job's own")
        self.say("", f"the slowdown was {done['step_ns'] / plain['step_ns']:.3f}")
        return count

    def eager(self, folder, options):
        check_ops(self, folder, self.record(folder, options), is_exact=bool(options))

    def compiled(self, folder):
        """Triton launches one kernel in each direction. The products are cuBLAS's, as before."""
        count = self.record(folder, ["--exact"], compiled=True)
        ops = [row for row in self.report(folder, "op")["rows"] if row["gpu_ns"]]
        own = [row for row in ops if row["name"].startswith("triton_")]
        runs = [row["count"] for row in own]
        self.expect(
            runs == [count] * 2, f"Triton's kernels are ops that ran {runs} of {count} times"
        )
        lines = [row["sources"] for row in own]
        placed = sum(any(line.startswith("torch_job.py:") for line in each) for each in lines)
        self.expect(placed == 2, f"their lines are {lines}")
        runs = sum(row["count"] for row in ops if row["name"] == "aten::mm")
        self.expect(runs == 21 * count, f"{runs} products of {21 * count}")

    def second_profiler(self, folder):
        """The job runs torch.profiler in the middle of a recording, and both see the same."""
        count = min(self.warm_up()[1], 200)
        with attached(self.jitscope, self.job.process.pid, folder, ["--gpu"]):
            self.job.run(count)
            theirs = self.job.run(count, profile=f"{folder}-theirs.json")["kernels"]
            time.sleep(RESUME_SECONDS)
            self.job.run(count)
        rows = self.report(folder, "kernel")["rows"]
        ours = [row for row in rows if row["gpu_ns"] and not row["name"].startswith("Mem")]
        seen, expected = sum(row["count"] for row in ours), 2 * len(theirs)
        self.expect(seen == expected > 0, f"{seen} kernels; torch.profiler: {expected}")
        ratio = sum(row["gpu_ns"] for row in ours) / max(2 * sum(theirs), 1)
        self.expect(0.95 < ratio < 1.05, f"their time is {ratio:.3f} of torch.profiler's")

    def plan(self):
        """torch.profiler comes last, since an old one keeps CUPTI."""
        return {
            "exact": lambda folder: self.eager(folder, ["--exact"]),
            "default": lambda folder: self.eager(folder, []),
            "compiled": self.compiled,
            "second-profiler": self.second_profiler,
        }


def main():
    options = make_parser(__doc__).parse_intermixed_args()
    checks = Checks(options, "torch")
    if not importlib.util.find_spec("torch"):
        checks.say("skipped", f"PyTorch, which {sys.executable} lacks (set TORCH_PYTHON)")
    elif not checks.has_bpf:
        checks.say("skipped", "PyTorch, which takes BPF; doctor.log says why that cannot load")
    else:
        for name, check in checks.plan().items():
            if name in (options.checks or [name]):
                checks.say("==", name)
                checks.attempt(name, check, CHECK_LIMIT)
    checks.finish()
    sys.exit(checks.results["FAILED"] > 0)


if __name__ == "__main__":
    main()
