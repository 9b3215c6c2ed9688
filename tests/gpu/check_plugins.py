"""Holds jitscope against PyPI's CUDA plugins, which load with no GPU: check_plugins.py [SPEC...]

`doctor` has to find each function that is probed, and a safe place in it. Nothing is run there.
"""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPECS = [
    *(f"jax-cuda12-pjrt=={version}" for version in ("0.6.2", "0.8.3", "0.10.2")),
    *(f"jax-cuda13-pjrt=={version}" for version in ("0.7.2", "0.9.2", "0.11.2", "0.12.1")),
]
JOB = "import ctypes, sys, jax; ctypes.CDLL(sys.argv[1], 1); print(flush=True); sys.stdin.read()"
NEEDED = {"GPU launches", "GPU ops", "GPU HLO", "GPU kernels"}


def check(spec):
    folder = ROOT / "build/plugins" / spec
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*pip, "--ignore-requires-python", spec], check=True)
    [plugin] = folder.glob("jax_plugins/*/xla_cuda_plugin.so")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOB, plugin], **pipes) as job:
        assert job.stdout.readline(), f"{spec} does not load"
        command = [ROOT / "build/jitscope", "doctor", "--json", "-p", str(job.pid)]
        checks = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["checks"]
    checks = [c for c in checks if c["name"] in NEEDED or "plugin" in c["detail"]]
    print(spec, *(f"  {c['name']}: {c['detail']}" for c in checks), sep="\n", flush=True)
    return [c["status"] for c in checks] == ["ok"] * len(NEEDED)


if __name__ == "__main__":
    sys.exit(not all([check(spec) for spec in sys.argv[1:] or SPECS]))
