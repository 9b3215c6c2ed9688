"""How long `report` takes on another profiler's trace, beside the tools made for that trace."""

import gzip
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import JITSCOPE, print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
from support import traces

HTA_PYTHON = Path(__file__).parents[2] / "build/hta/bin/python"
ROUNDS = 2

# Each prints its time from the file to its first table, without that of its own imports.
PEERS = {
    "xprof": (
        sys.executable,
        "from xprof.convert.raw_to_tool_data import xspace_to_tool_data as convert",
        "assert convert([path], 'hlo_stats', {'use_saved_result': False})[0]",
    ),
    "Holistic Trace Analysis": (
        HTA_PYTHON,
        "from hta.trace_analysis import TraceAnalysis",
        "TraceAnalysis({0: path}, os.path.dirname(path)).get_temporal_breakdown(visualize=False)",
    ),
}


def run(*command):
    """Returns its time, its peak memory and its last word. A small process starts it, since a
    process's peak is at least that of the one that forked it."""
    began = time.monotonic()
    timed = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    assert timed.returncode == 0, timed.stderr
    return time.monotonic() - began, int(timed.stderr.split()[-1]) / 976.6, timed.stdout.split()[-1]


def run_peer(name, path):
    python, imports, work = PEERS[name]
    code = f"import os, time; {imports}; path, began = {str(path)!r}, time.monotonic(); {work}"
    _, megabytes, seconds = run(python, "-c", f"{code}; print(time.monotonic() - began)")
    return float(seconds), megabytes


def write_json(path, steps):
    """A real trace has few steps with many events, and the peer's time is in their product."""
    events = (e for e in traces.kineto_events(steps) if e["cat"] != "user_annotation")
    length = steps * traces.STEP_US // 10
    marks = (
        traces.span("user_annotation", f"ProfilerStep#{n}", traces.MAIN, n * length, length - 1)
        for n in range(10)
    )
    traces.write_kineto(path, itertools.chain(marks, events), rank=0)


def write_gzip(path, steps):
    write_json(plain := path.with_suffix(""), steps)
    with open(plain, "rb") as source, gzip.open(path, "wb", compresslevel=6) as packed:
        shutil.copyfileobj(source, packed)


def measure(label, name, write, steps, peer):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / name, steps)
        rounds = [
            (run(JITSCOPE, "report", path)[:2], run_peer(peer, path) if peer else None)
            for _ in range(ROUNDS if peer else 1)
        ]
        size = f"{path.stat().st_size / 1e6:,.1f} MB"
    seconds, megabytes = min(ours for ours, _ in rounds)
    cells = [f"{label}, {size}", f"{seconds:.2f} s, {megabytes:.0f} MB"]
    if not peer:
        return [*cells, "", ""]
    their_seconds, their_megabytes = min(theirs for _, theirs in rounds)
    theirs = f"{peer}: {their_seconds:.2f} s, {their_megabytes:,.0f} MB"
    return [*cells, theirs, f"{their_seconds / seconds:.1f}"]


def write_tpu(path, steps):
    traces.write_tpu(path, steps, cores=1, copies=8)


if __name__ == "__main__":
    xprof, hta = PEERS
    cases = [
        ("PyTorch", "a.json", write_json, 1000, hta),
        ("PyTorch", "a.json", write_json, 10_000, hta),
        ("PyTorch, gzipped", "a.json.gz", write_gzip, 10_000, hta),
        ("PyTorch", "a.json", write_json, 180_000, None),
        ("TPU", "a.xplane.pb", write_tpu, 3000, xprof),
        ("TPU", "a.xplane.pb", write_tpu, 50_000, xprof),
        ("TPU", "a.xplane.pb", write_tpu, 900_000, None),
    ]
    rows = [measure(*case) for case in cases]
    print_table("imports", ["Trace", "`jitscope report`", "Its own tool", "Times as fast"], rows)
