"""Holds jitscope against PyPI's NCCL wheels: check_nccl.py [SPEC...]

It has to find each field and symbol that it reads, and a cheap place for its probe. The libraries
are only read, and never loaded.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SPECS = [
    "nvidia-nccl-cu12==2.26.2",
    *(f"nvidia-nccl-cu13=={version}" for version in ("2.27.7", "2.29.7", "2.32.3")),
]


def check(spec):
    folder = ROOT / "build/plugins" / spec
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*pip, spec], check=True)
    command = [ROOT / "build/tests/tools/nccl_fields", folder / "nvidia/nccl/lib/libnccl.so.2"]
    found = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    print(spec, *found.splitlines(), sep="\n  ", flush=True)
    return found.endswith("probes: 1, stepped 0\n")


if __name__ == "__main__":
    sys.exit(not all([check(spec) for spec in sys.argv[1:] or SPECS]))
