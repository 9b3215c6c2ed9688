"""Whether findings and `diff` tell the truth: findings.py [advice] [gate] [merge]"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
from support.processes import JOBS, ROOT, Job, Recording, jitscope, report
from support.ranks import run_part, start_ranks

CASES = (
    ("garbage_collection", "collecting called"),
    ("garbage_collection", "collecting automatic"),
    ("recompiling", "recompiling keyword"),
    ("recompiling", "recompiling body"),
    ("python_bound", "walking"),
    ("slow_dispatch", "slow_dispatch effect"),
    ("slow_dispatch", "slow_dispatch transformed"),
    ("eager_ops", "eager indexing"),
    ("eager_ops", "eager arithmetic"),
    ("tiny_ops", "tiny_ops"),
    ("loop_copies", "loop_copies"),
    ("slow_compile", "folding 600"),
    ("checkpointing", "checkpointing"),
    ("starved", "starved reading"),
)
PAIRS = 40
REGRESSIONS = 10


def command(*words):
    return [sys.executable, JOBS / "run.py", *words]


def run(jobs, folder=None):
    """Returns the length of a step. It ends the jobs."""
    try:
        for job in jobs:
            job.read()
        pids = ",".join(str(job.pid) for job in jobs)
        recording = folder and Recording(folder, ["-p", pids, "--no-export"])
        if recording:
            recording.await_live()
        said = run_part(jobs)[0]
        if recording:
            recording.stop()
        return said and said["step_ns"]
    finally:
        for job in jobs:
            job.kill()


def follow_advice(kind, name, start):
    with tempfile.TemporaryDirectory() as folder:
        run(start(False), folder)
        document = report(folder, "step")
    [cost_ns] = [each["cost_ns"] for each in document["findings"] if each["kind"] == kind]
    saved = 1 - run(start(True)) / run(start(False))
    return f"`{kind}`", name, f"{cost_ns / document['duration_ns']:.0%}", f"{saved:.0%}"


def start_case(name):
    return lambda mended: [Job(command(*f"causes.{name}".split(), *["mended"] * mended))]


def advice():
    rows = [follow_advice(kind, name, start_case(name)) for kind, name in CASES]
    rows.append(
        follow_advice(
            "straggler", "two ranks", lambda ok: start_ranks(command, [0, 0.03 * (not ok)])
        )
    )
    print_table(
        "advice", ("Finding", "Job", "The cost that it gave", "What the change saved"), rows
    )


def compare(comparisons, label, slower_only):
    count, changes = 0, []
    for before, after in comparisons:
        step = json.loads(jitscope("diff", *before, "--after", *after, "--json").stdout)["rows"][0]
        count += step["changed"] and (not slower_only or step["after_ns"] > step["before_ns"])
        changes.append(step["after_ns"] / step["before_ns"] - 1)
    spread = f"{statistics.fmean(changes):+.1%} ± {statistics.stdev(changes):.1%}"
    return label, len(comparisons[0][0]), spread, f"{count} of {len(changes)}"


def gate():
    """Every run is a new process, and every fourth does 10% more. Comparisons share runs."""
    rows = []
    with tempfile.TemporaryDirectory() as root:
        same, more = [], []
        for n in range(4 * (REGRESSIONS + 5)):
            folder, is_more = Path(root, str(n)), n % 4 == 3
            run([Job(command("causes.steady", 10 + is_more))], folder)
            (more if is_more else same).append(folder)
        for runs in 1, 3:
            turns = [same[n : n + 2 * runs] for n in range(PAIRS)]
            rows.append(compare([(each[::2], each[1::2]) for each in turns], "The same", False))
            pairs = [(same[2::3][n : n + runs], more[n : n + runs]) for n in range(REGRESSIONS)]
            rows.append(compare(pairs, "10% more", True))
    heading = ("The job's work", "Runs a side", "Change in its step", "`diff` called it a change")
    print_table("gate", heading, rows)


def time_merge(count, finding, *trouble):
    with tempfile.TemporaryDirectory() as folder:
        jitscope(folder, count, 1, *trouble, program=ROOT / "build/tests/tools/simulate_ranks")
        began = time.monotonic()
        assert finding in jitscope("report", *Path(folder).iterdir()).stdout
        return f"{time.monotonic() - began:.2f} s"


def merge():
    rows = [
        (f"{count:,}", time_merge(count, "Straggler"), time_merge(count, "Stuck", "nccl"))
        for count in (64, 256, 1024, 4096)
    ]
    print_table("merge", ("Simulated ranks", "With a straggler", "With a hang in NCCL"), rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("advice", "gate", "merge"):
        {"advice": advice, "gate": gate, "merge": merge}[part]()
