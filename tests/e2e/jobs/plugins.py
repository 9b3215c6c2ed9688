"""Jobs whose devices are traced by their PJRT plugin's own profiler."""

import collections
import ctypes
import json
import sys
import time
from pathlib import Path

import gpu
import jax
from jax._src import xla_bridge


def renamed(path, count):
    """On the rig, with a copy of CUDA's plugin that jitscope cannot know by its name."""
    register = xla_bridge.register_plugin
    xla_bridge.register_plugin = lambda name, **options: register(
        name, **options | {"library_path": path}
    )
    return gpu.steps(count)


def busy():
    """On the rig. Each part launches all that it can, and gives the job's private memory."""
    launch = gpu.warm_model()
    while True:
        status = Path("/proc/self/status").read_text()
        yield 1024 * int(status.partition("RssAnon:")[2].split()[0])
        end = time.monotonic() + 1
        while time.monotonic() < end:
            jax.block_until_ready([launch() for _ in range(8)])


def never_idle():
    """On the rig. It stays eight launches ahead of its GPU."""
    launch = gpu.warm_model()
    queued = collections.deque(launch() for _ in range(8))
    print(json.dumps("ready"), flush=True)
    while True:
        queued.append(launch())
        jax.block_until_ready(queued.popleft())


def made_up(path):
    """With plugin.c. A line on stdin is `create` or `destroy`, for its client, or `look`."""
    jax.numpy.ones(1).block_until_ready()
    plugin = ctypes.CDLL(path)
    print(json.dumps("ready"), flush=True)
    for line in map(str.strip, sys.stdin):
        if line != "look":
            plugin.plugin_set_client(line == "create")
            xla_bridge._backends["tpu"] = xla_bridge._backends["cpu"]
        names = "profilers", "starts"
        counts = {name: ctypes.c_int.in_dll(plugin, f"plugin_{name}").value for name in names}
        print(json.dumps(counts), flush=True)
    return iter(())
