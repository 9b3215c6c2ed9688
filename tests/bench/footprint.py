"""What jitscope itself takes, and how much it can carry: footprint.py [PART...]"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import (
    JITSCOPE,
    JOBS,
    PIPES,
    Recording,
    print_heading,
    print_row,
    report,
    running,
    status_megabytes,
    wait_for_peak,
)

E2E_JOB = [sys.executable, Path(__file__).parents[1] / "e2e/jobs/run.py"]


def median_and_worst(values, digits, unit):
    return f"{statistics.median(values):.{digits}f} ({max(values):.{digits}f}) {unit}"


def overall(rounds=5, seconds=5):
    print_heading(
        f"A recording of {seconds} s, exports included: median (worst) of {rounds}",
        *("Job", "Start to probes live", "End to exit", "Peak resident", "Own account"),
    )
    for name in JOBS:
        starts, exits, peaks, accounts = [], [], [], []
        with running(name) as job:
            for _ in range(rounds):
                recording = Recording(job.process.pid, job.fresh_folder(), "-d", str(seconds))
                peaks.append(wait_for_peak(recording.process))
                exits.append(time.monotonic() - recording.live - seconds)
                starts.append(recording.live - recording.started)
                accounts.append(100 * report(recording.folder)["quality"]["overhead"])
        cells = ((starts, 2, "s"), (exits, 2, "s"), (peaks, 0, "MB"), (accounts, 1, "%"))
        print_row(f"`{name}`", *(median_and_worst(*cell) for cell in cells))


def pause(rounds=20):
    """A step of `tiny` is so short that its longest is the longest pause."""
    idle, starts, stops, growths = [], [], [], []
    with running("tiny") as job:
        pid = job.process.pid
        Recording(pid, job.fresh_folder(), "--no-export").stop()
        at_first = status_megabytes(pid, "RssAnon")
        for _ in range(rounds):
            before = status_megabytes(pid, "RssAnon")
            job.longest_step()
            time.sleep(0.5)
            idle.append(job.longest_step() * 1e3)
            recording = Recording(pid, job.fresh_folder(), "--no-export")
            starts.append(job.longest_step() * 1e3)
            growths.append((status_megabytes(pid, "RssAnon") - before) * 1e3)
            time.sleep(0.5)
            job.longest_step()
            recording.stop()
            stops.append(job.longest_step() * 1e3)
        left = (status_megabytes(pid, "RssAnon") - at_first) * 1e3
    print(
        f"The longest step of `tiny`, median (worst) of {rounds}: "
        f"{median_and_worst(idle, 1, 'ms')} alone, "
        f"{median_and_worst(starts, 1, 'ms')} as jitscope starts, and "
        f"{median_and_worst(stops, 1, 'ms')} as it stops. With the probes in, the job has "
        f"{median_and_worst(growths, 0, 'KB')} more, and after all the rounds {left:.0f} KB more."
    )


def record_part(command, folder, *options, env=None, copies=1):
    """Returns how long the slowest job says that its part took, and jitscope's peak memory."""
    jobs = [subprocess.Popen(command, env=env, **PIPES) for _ in range(copies)]
    try:
        assert all(job.stdout.readline() for job in jobs), "a job failed to start"
        pids = ",".join(str(job.pid) for job in jobs)
        recording = Recording(pids, folder, "--no-export", *options)
        for job in jobs:
            print(file=job.stdin, flush=True)
        return max(json.loads(job.stdout.readline()) for job in jobs), recording.stop()
    finally:
        for job in jobs:
            job.kill()
            job.wait()


def capture_size(folder):
    return Path(folder, "capture.jscope").stat().st_size


def drain(seconds=5, rate=300_000):
    """A call is two events. Its traps hold one thread to about a million, so there are two jobs."""
    print_heading(
        f"Two native jobs that call a probed function for {seconds} s",
        *("Events a second", "Lost", "Bytes on disk for each", "Peak resident"),
    )
    command = [JITSCOPE.parent / "tests/e2e/jobs/calls", str(seconds * rate), str(rate)]
    with tempfile.TemporaryDirectory() as out:
        took, peak = record_part(command, out, "--exact", "--probe", "calls:counted", copies=2)
        found, size = report(out, "annotation"), capture_size(out)
    events, lost = 4 * seconds * rate, found["quality"]["lost_events"]
    assert lost or found["rows"][0]["count"] == events // 2
    cells = f"{size / (events - lost):.1f}", f"{peak:.0f} MB"
    print_row(f"{events / took / 1e6:.2f} million", lost, *cells)


def profiler_rate(seconds=0.5):
    """How many of `scan`'s events jax.profiler stops and writes in a second."""
    from jax.profiler import ProfileData

    with running("scan") as job:
        folder = job.fresh_folder()
        job.tell(folder)
        time.sleep(seconds)
        began = time.monotonic()
        job.tell("")
        took, peak = time.monotonic() - began, status_megabytes(job.process.pid, "VmHWM")
        trace = ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
        events = sum(1 for plane in trace.planes for line in plane.lines for _ in line.events)
    print_row(
        "`jax.profiler`", f"{events:,}", f"{took:.2f} s", f"{events / took:,.0f}", f"{peak:.0f} MB"
    )


def export(ops_in_a_launch=2000):
    """jitscope's events are op runs, each of which goes into both traces."""
    print_heading("Writing traces", "Profiler", "Events", "Time", "A second", "Peak resident")
    for wanted in (1_000_000, 10_000_000):
        with running("scan") as job:
            recording = Recording(job.process.pid, job.fresh_folder(), "--exact", "--no-export")
            first = job.counter[0]
            while (job.counter[0] - first) * ops_in_a_launch < wanted:
                time.sleep(0.01)
            recording.stop()
            job.process.kill()
            events = sum(row["count"] or 0 for row in report(recording.folder, "op")["rows"])
            began = time.monotonic()
            command = [JITSCOPE, "export", recording.folder]
            peak = wait_for_peak(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            took = time.monotonic() - began
        print_row(
            "jitscope", f"{events:,}", f"{took:.2f} s", f"{events / took:,.0f}", f"{peak:.0f} MB"
        )
    profiler_rate()


def reading(rounds=5):
    command = [sys.executable, Path(__file__).with_name("big_module.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline(), "the big module failed to compile"
        command = [JITSCOPE.parent / "tests/tools/dump_hlo", str(job.pid), "jit_chain"]
        dumps = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    times = [dump["read_ns"] / 1e9 for dump in dumps]
    print(
        f"A module of {len(dumps[0]['instructions'])} instructions is read in "
        f"{statistics.median(times):.3f} s (the worst of {rounds}: {max(times):.3f} s)"
    )


def helper(seconds=5, launches_per_second=1100):
    """Each launch is a graph of 1,000 kernels on the stand-in GPU."""
    command = [
        *E2E_JOB,
        "cuda_calls.flood",
        str(seconds * launches_per_second),
        str(launches_per_second),
    ]
    env = os.environ | {"LD_LIBRARY_PATH": JITSCOPE.parent / "cuda13"}
    with tempfile.TemporaryDirectory() as out:
        took, peak = record_part(command, out, "--gpu", env=env)
        quality, size = report(out)["quality"], capture_size(out)
    print(
        f"The helper carried {quality['gpu_records'] / took / 1e6:.2f} million records a second "
        f"for {took:.1f} s, and dropped {quality['lost_gpu_records']}. Each took "
        f"{size / quality['gpu_records']:.1f} bytes on disk, and jitscope peaked at {peak:.0f} MB."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overall, pause, drain, export, reading, helper)}
    if len(sys.argv) == 2:
        parts[sys.argv[1]]()
    else:
        # A child's peak memory starts at its parent's, so no part may grow the next one's parent.
        for name in sys.argv[1:] or parts:
            subprocess.run([sys.executable, __file__, name], check=True)
            print(flush=True)
