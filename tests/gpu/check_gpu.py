"""Checks jitscope on a GPU against jax.profiler. It needs JAX with CUDA, and root, but no network.

Each check has a time limit, and a failure does not stop the next. All captures and logs are kept.
Where the kernel refuses BPF, the helper is checked alone.
"""

import functools
import json
import math
import statistics
import sys
import time
from collections import Counter, namedtuple
from pathlib import Path

from job import WARM_STEPS
from processes import JOB, RESUME_SECONDS, Job, attached, end, running
from results import Results, make_parser

CHECK_LIMIT = 100  # seconds
SLOWDOWN_GOAL, ROUNDS = 1.02, 3
MODULE = "jit_train_step"
HARMLESS_NOTICES = (
    "CUPTI's own cost",
    "to stay within --overhead",
    "did not tie",
    "the hypervisor took",
    "--helper-only",
    "under 0.1%",
    "stacks were lost",
    "over 1 ms late",
    "queued before the recording",
)

Kernel = namedtuple("Kernel", "name op ns in_graph")


def kernels_in(folder):
    """Those of the training step, from jitscope's trace or jax.profiler's."""
    from jax.profiler import ProfileData

    [path] = Path(folder).glob("plugins/profile/*/*.xplane.pb")
    return [
        Kernel(event.name, stats.get("hlo_op"), event.duration_ns, "cuda_graph_node_id" in stats)
        for plane in ProfileData.from_file(str(path)).planes
        if plane.name.startswith("/device:GPU")
        for line in plane.lines
        if line.name.startswith("Stream")
        for event in line.events
        if "kernel_details" in (stats := dict(event.stats)) and stats.get("hlo_module") == MODULE
    ]


def identify(kernel):
    """The two profilers spell a library's kernels differently, and XLA's own alike."""
    return "fusion" in kernel.name and kernel.name.isidentifier() and kernel.name, kernel.op


def is_memset(kernel):
    """The driver runs a graph's memset as a kernel. Outside a graph it is none."""
    return kernel.in_graph and kernel.name.removeprefix("memset").isdigit()


class Checks(Results):
    def __init__(self, options):
        super().__init__(options, "jax")
        self.truths = {}
        self.has_bpf &= not options.helper_only
        self.gpu = ["--gpu"] if self.has_bpf else ["--gpu", "--helper-only"]

    def start_job(self):
        self.job = Job(self.out / "job.log")
        self.say("", f"the job runs on {self.job.read()}")
        plain = self.job.run(50, read_every=10)
        self.count = 10 * math.ceil(1.05e9 * self.seconds / plain["step_ns"] / 10)
        self.loss = plain["loss"]

    def reference(self, folder):
        """jax.profiler gets a job of its own, and has the graphs in CUPTI's first session."""
        folder.mkdir()
        count = min(self.count, 200)
        for graphs in (True, False):
            path = folder / ("graphs" if graphs else "no-graphs")
            self.job.run(count, graphs=graphs, read_every=10, profile=str(path))
            self.truths[graphs] = kernels_in(path), count
        self.stop_job()

    def profiled(self, graphs):
        """What jax.profiler saw in some steps, and their number."""
        if graphs not in self.truths:
            raise LookupError("there is no reference to compare with")
        return self.truths[graphs]

    def check_kernels(self, folder, count, graphs):
        ours, (theirs, their_count) = kernels_in(folder), self.profiled(graphs)
        expected = len(theirs) / their_count * count
        self.expect(len(ours) == expected > 0, f"{len(ours)} kernels; jax.profiler: {expected:g}")
        in_graphs = sum(kernel.in_graph for kernel in ours)
        self.expect(bool(in_graphs) == graphs, f"{in_graphs} of them are in graphs")
        total = max(sum(kernel.ns for kernel in ours), 1)
        ratio = total / count / max(sum(kernel.ns for kernel in theirs) / their_count, 1)
        self.expect(0.95 < ratio < 1.05, f"their time is {ratio:.3f} of jax.profiler's")

        # jax.profiler knows a kernel's op only where it is in no graph.
        alone, alone_count = self.profiled(graphs=False)
        ours = [kernel for kernel in ours if not is_memset(kernel)]
        total = max(sum(kernel.ns for kernel in ours), 1)
        truth, seen = Counter(map(identify, alone)), Counter(map(identify, ours))
        right = {key for key, n in seen.items() if n * alone_count == truth[key] * count}
        share = sum(kernel.ns for kernel in ours if identify(kernel) in right) / total
        self.expect(share >= 0.98, f"{share:.1%} of that time has the op that jax.profiler gives")

    def check_ops(self, folder):
        document = self.report(folder, "op")
        ops = [row for row in document["rows"] if row["gpu_ns"] and row.get("module") == MODULE]
        placed = [
            row
            for row in ops
            if any("/layer" in scope or "/loss" in scope for scope in row["scopes"])
            and any(line.startswith("job.py:") for line in row["sources"])
        ]
        share = sum(row["gpu_ns"] for row in placed) / max(sum(row["gpu_ns"] for row in ops), 1)
        self.expect(share >= 0.98, f"{share:.1%} has its scope and line")
        self.expect(any(row["flops_per_second"] for row in ops), "the products have FLOP/s")
        odd = [n for n in document["notices"] if not any(part in n for part in HARMLESS_NOTICES)]
        self.expect(not odd, f"nothing is missing {odd or ''}")

    def check_steps(self, folder, step_ns, has_kernels, runs_ahead):
        document = self.report(folder, "step")
        series = document["series"][0]
        ratio = series["median_ns"] / step_ns
        self.expect(0.9 < ratio < 1.1, f"the median step is {ratio:.3f} of the job's own mean")
        if has_kernels:
            theirs, count = self.profiled(graphs=False)
            known = [row["gpu_ns"] for row in document["rows"] if row["gpu_ns"] is not None]
            ratio = statistics.median(known) / (sum(kernel.ns for kernel in theirs) / count)
            self.expect(0.9 < ratio < 1.1, f"its gpu_ns is {ratio:.3f} of its kernels' time")
        kinds = {finding["kind"] for finding in document["findings"]} - {"neighbours"}
        holds = kinds == {"gpu_bound"} or (kinds <= {"gpu_idle", "gpu_sync"} and not runs_ahead)
        self.expect(holds, f"the findings are {sorted(kinds)}")

    def check_recording(self, folder, count, result, graphs, read_every):
        self.expect(result["loss"] == self.loss, "the job's result is as it was")
        self.check_kernels(folder, count, graphs)
        self.check_ops(folder)
        if self.has_bpf:
            self.check_steps(folder, result["step_ns"], True, read_every > 1)
        else:
            self.say("skipped", "steps, which take BPF")

    def record(self, folder, options, **style):
        with attached(self.jitscope, self.job.process.pid, folder, options):
            result = self.job.run(self.count, **style)
        self.job.run(20)  # CUPTI is finalized in these
        return result

    def attach(self, folder, **style):
        self.check_recording(folder, self.count, self.record(folder, self.gpu, **style), **style)

    def probes_alone(self, folder):
        result = self.record(folder, [], read_every=10)
        self.check_steps(folder, result["step_ns"], False, True)
        [module] = [row for row in self.report(folder, "module")["rows"] if row["name"] == MODULE]
        self.expect(module["count"] == self.count, f"{module['count']} launches of {self.count}")

    def command(self, folder, **style):
        log, request = folder.with_suffix(".log"), json.dumps({"count": self.count} | style)
        command = [self.jitscope, "record", "--gpu", "-o", folder, "--", *JOB, request]
        with running(command, log) as process:
            self.expect(process.wait() == 0, "the command ended well")
        [result] = [line for line in log.read_text().splitlines() if line.startswith('{"step_ns')]
        self.check_recording(folder, self.count + WARM_STEPS, json.loads(result), **style)

    def default_flags(self, folder):
        """With Triton's products and autotuning, which make another module each time."""
        job = Job(self.out / "job-default-flags.log", flags="")
        try:
            job.read()
            with attached(self.jitscope, job.process.pid, folder, self.gpu):
                result = job.run(self.count, read_every=10)
        finally:
            end(job.process)
        self.check_ops(folder)
        if self.has_bpf:
            self.check_steps(folder, result["step_ns"], False, True)

    def second_profiler(self, folder):
        """The job runs jax.profiler in the middle of a recording, and neither loses a kernel."""
        theirs, count = self.profiled(graphs=True)
        own = folder.with_name(f"{folder.name}-theirs")
        with attached(self.jitscope, self.job.process.pid, folder, self.gpu):
            self.job.run(count)
            self.job.run(count, profile=str(own))
            time.sleep(RESUME_SECONDS)
            result = self.job.run(count)
        self.job.run(20)  # CUPTI is finalized in these
        seen = len(kernels_in(own))
        self.expect(seen == len(theirs), f"jax.profiler has {seen} kernels of {len(theirs)}")
        self.expect(result["loss"] == self.loss, "the job's result is as it was")
        self.check_kernels(folder, 2 * count, graphs=True)

    def slowdown(self, folder):
        folder.mkdir()
        ours, theirs, style = [], [], {"read_every": 10}
        for n in range(ROUNDS):
            before = self.job.run(self.count, **style)["step_ns"]
            recorded = self.record(folder / f"ours{n}", [*self.gpu, "--no-export"], **style)
            between = self.job.run(self.count, **style)["step_ns"]
            profiled = self.job.run(self.count, profile=str(folder / f"theirs{n}"), **style)
            ours.append(recorded["step_ns"] / ((before + between) / 2))
            theirs.append(profiled["step_ns"] / ((before + between) / 2))
        ours, theirs = statistics.median(ours), statistics.median(theirs)
        text = f"the slowdown is {ours:.3f}, and {theirs:.3f} with jax.profiler"
        self.expect(ours <= SLOWDOWN_GOAL, f"{text}; the goal is {SLOWDOWN_GOAL}")

    def ending(self, folder):
        self.job.process.communicate()
        self.expect(self.job.process.returncode == 0, "the job ended well")

    def plan(self):
        """Each check's name, its function, and whether it takes BPF."""
        with_style = functools.partial
        return [
            ("reference", self.reference, False),
            ("first-attach", with_style(self.attach, graphs=True, read_every=1), False),
            ("second-attach-ahead", with_style(self.attach, graphs=True, read_every=10), False),
            ("third-attach-no-graphs", with_style(self.attach, graphs=False, read_every=10), False),
            ("probes-alone", self.probes_alone, True),
            ("command", with_style(self.command, graphs=True, read_every=10), True),
            ("command-no-graphs", with_style(self.command, graphs=False, read_every=1), True),
            ("default-flags", self.default_flags, False),
            ("second-profiler", self.second_profiler, False),
            ("slowdown", self.slowdown, False),
            ("ending", self.ending, False),
        ]


def parse_options():
    parser = make_parser(__doc__)
    parser.add_argument("--helper-only", action="store_true", help="as if BPF could not load")
    return parser.parse_intermixed_args()


def main():
    options = parse_options()
    checks = Checks(options)
    for name, check, takes_bpf in checks.plan():
        if options.checks and name not in ["reference", *options.checks]:
            continue
        checks.say("==", name)
        if takes_bpf and not checks.has_bpf:
            checks.say("skipped", "it takes BPF; doctor.log says why that cannot load")
        else:
            checks.attempt(name, check, CHECK_LIMIT)
    checks.finish()
    sys.exit(checks.results["FAILED"] > 0 or checks.results["ok"] == 0)


if __name__ == "__main__":
    main()
