"""Jobs for the rig that run their framework's own profiler, and say how many kernels it saw."""

import ctypes
import json
import sys
import tempfile
import time
from pathlib import Path

STEPS = 10


def kernels_so_far():
    return ctypes.c_uint64.in_dll(ctypes.CDLL("libcuda.so.1"), "standin_totals").value


class Jax:
    def __init__(self):
        import gpu
        import jax

        self.jax, self.launch = jax, gpu.warm_model()

    def is_traced(self):
        return bool(ctypes.CDLL("libcupti.so.13").standin_is_subscribed())

    def step(self):
        self.jax.block_until_ready(self.launch())

    def start(self):
        self.folder = tempfile.TemporaryDirectory()
        self.jax.profiler.start_trace(self.folder.name)

    def stop(self):
        self.jax.profiler.stop_trace()
        with self.folder:
            [path] = Path(self.folder.name).rglob("*.xplane.pb")
            planes = self.jax.profiler.ProfileData.from_file(str(path)).planes
            return [
                event.duration_ns
                for plane in planes
                if plane.name.startswith("/device:GPU")
                for line in plane.lines
                for event in line.events
                if "kernel_details" in dict(event.stats)
            ]


class Torch:
    def __init__(self):
        import torch

        self.torch, self.x = torch, torch.ones(64, 64, device="cuda")
        self.step()

    def step(self):
        (self.x @ self.x).tanh().sum().item()

    def start(self):
        self.profile = self.torch.profiler.profile()
        self.profile.start()

    def stop(self):
        self.profile.stop()
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            self.profile.export_chrome_trace(file.name)
            events = json.loads(Path(file.name).read_text())["traceEvents"]
        return [1000 * event["dur"] for event in events if event.get("cat") == "kernel"]


def obeys(framework):
    """Each line on stdin says what to do next: `steps`, or the name of a method."""
    job = {"jax": Jax, "torch": Torch}[framework]()
    print(json.dumps("ready"), flush=True)
    for line in sys.stdin:
        before = kernels_so_far()
        if line.strip() == "steps":
            for _ in range(STEPS):
                time.sleep(0.003)
                job.step()
            answer = kernels_so_far() - before
        else:
            answer = getattr(job, line.strip())()
        print(json.dumps(answer), flush=True)
    return iter(())
