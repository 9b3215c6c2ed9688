"""What `jitscope memory` takes for many arrays, and what they cost a recording."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import profilers
import slowdown
from harness import print_heading, print_row, running

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
os.environ.setdefault("PATIENCE", "600")  # a job can take minutes to make a million arrays
from support.processes import JITSCOPE, JOBS, Job, jitscope, report

COUNTS = (1000, 100_000, 1_000_000)
SECONDS = 5


def read_once(pid):
    began = time.monotonic()
    command = [JITSCOPE, "memory", "-p", str(pid), "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    found = json.load(process.stdout)["processes"][0]["count"]
    peak_kb = os.wait4(process.pid, 0)[2].ru_maxrss
    return time.monotonic() - began, peak_kb / 1000, found


def measure_reading():
    print(f"| Arrays | Read in | Against {COUNTS[0]} | Peak memory | Snapshots in {SECONDS} s |")
    print("|---|---|---|---|---|")
    least = None
    for count in COUNTS:
        job = Job([sys.executable, JOBS / "run.py", "holding.many", count])
        try:
            job.read()
            seconds, megabytes, found = min(read_once(job.pid) for _ in range(3))
            assert found == count
            with tempfile.TemporaryDirectory() as out:
                jitscope("record", "-p", job.pid, "-d", f"{SECONDS}s", "-o", out, "--no-export")
                snapshots = report(out, "memory")["processes"][0]["snapshots"]
        finally:
            job.kill()
        least = least or seconds
        print(
            f"| {count:,} | {seconds:.2f} s | {seconds / least:.1f} | {megabytes:.0f} MB ", end=""
        )
        print(f"| {snapshots} |")


def measure_slowdown():
    plan = (("5 s", profilers.record(), 5, 5.0), ("30 s", profilers.record(), 1, 30.0))
    print_heading("`train` with idle arrays", "Arrays", "Recording", "Slowdown", "Own account")
    for count in COUNTS[1:]:
        with running("train", count) as job:
            results = slowdown.measure(job, plan, 1)
        for length, *_ in plan:
            ratios = [seen["ratio"] for seen in results[length]]
            print_row(
                f"{count:,}",
                length,
                slowdown.with_interval(ratios) if len(ratios) > 2 else "",
                slowdown.mean_of(results[length], "own", ".3f"),
            )


if __name__ == "__main__":
    measure_reading()
    measure_slowdown()
