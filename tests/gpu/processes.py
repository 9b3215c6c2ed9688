"""Runs the job and jitscope for the checks, and keeps all that they print."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

JOB = [sys.executable, str(Path(__file__).with_name("job.py"))]

# With no autotuning, each process compiles the same ops. Products go to cuBLAS, whose kernels'
# names say nothing of their ops. The last flag keeps jax.profiler from turning graphs off.
FLAGS = (
    "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false "
    "--xla_enable_command_buffers_during_profiling=true"
)
RIG = {"STANDIN_KERNEL_US": "100", "STANDIN_PRODUCT_CLEARS": "1024"}
ENVIRONMENT = RIG | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | os.environ
RESUME_SECONDS = 3  # for the helper to start again after the job's own profiler


def start(command, log, flags=FLAGS, **options):
    env = ENVIRONMENT | {"XLA_FLAGS": f"{flags} {os.environ.get('XLA_FLAGS', '')}"}
    with open(log, "a") as file:
        streams = {"stdout": file, "stderr": file} | options
        words = [str(word) for word in command]
        return subprocess.Popen(words, env=env, start_new_session=True, **streams)


def end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def running(command, log):
    process = start(command, log)
    try:
        yield process
    finally:
        end(process)


class Job:
    def __init__(self, log, flags=FLAGS, command=JOB):
        self.log = log
        self.process = start(
            command, log, flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def read(self):
        if line := self.process.stdout.readline():
            return json.loads(line)
        status, last_words = self.process.wait(), self.log.read_text()[-300:].strip()
        raise RuntimeError(f"the job ended with status {status}: {last_words}")

    def run(self, count, **style):
        print(json.dumps({"count": count} | style), file=self.process.stdin, flush=True)
        return self.read()


@contextlib.contextmanager
def attached(jitscope, pid, folder, options):
    """Enters once jitscope is recording."""
    log = folder.with_suffix(".log")
    with running([jitscope, "record", "-p", pid, "-o", folder, *options], log) as process:
        while "recording pid" not in log.read_text():
            if process.poll() is not None:
                raise RuntimeError(f"jitscope did not start: {log.read_text().strip()}")
            time.sleep(0.02)
        yield
        process.send_signal(signal.SIGINT)
        if process.wait():
            raise RuntimeError(f"jitscope ended with status {process.returncode}")
