"""Starts jobs on the stand-in GPU of tests/cuda."""

import os
from pathlib import Path

from support.processes import ROOT, wait_until

RIG = ROOT / "build/standin-gpu"
TORCH_RIG = ROOT / "build/standin-torch"
PRODUCT = "cutlass::Kernel<…>"
STATUS_OFFSET = 128  # of struct helper_channel
NO_GRAPHS = "--xla_gpu_enable_command_buffer="

# How long each scope of gpu.model takes. The twins are identical, so they share one kernel.
KERNELS = "*cutlass*=300,loop_add*=200,loop_multiply*=50,input_reduce*=70"
DURATIONS = {
    "encoder/project": 300_000,
    "wave": 200_000,
    "twin0": 50_000,
    "twin1": 50_000,
    "total": 70_000,
}


def as_environment(settings):
    return {name: str(value) for name, value in settings.items()}


def on_rig(flags="", **settings):
    """The environment of a JAX job. Its matrix products go to cuBLAS."""
    flags = f"--xla_gpu_enable_triton_gemm=false {flags}"
    return as_environment({"XLA_FLAGS": flags, "STANDIN_KERNELS": KERNELS} | settings)


def on_driver(cuda=13, **settings):
    """The environment of a job that calls the driver itself."""
    folder = ROOT / f"build/cuda{cuda}"
    return as_environment({"LD_LIBRARY_PATH": folder, "STANDIN_CUDA": cuda} | settings)


def tell(job, *lines):
    """Gives a job those lines, each after it has answered the last. Returns its last answer."""
    for line in lines:
        job.process.stdin.write(f"{line}\n".encode())
        answer = job.read()
    return answer


def channel_of(pid):
    """The path of the memory that a job's helper shares with jitscope, or None."""
    links = Path(f"/proc/{pid}/fd").iterdir()
    return next((link for link in links if "jitscope-channel" in os.readlink(link)), None)


def await_status(job, status):
    def has_it():
        with open(wait_until(lambda: channel_of(job.pid)), "rb") as channel:
            return channel.read(STATUS_OFFSET + 1)[-1] == status

    wait_until(has_it)
