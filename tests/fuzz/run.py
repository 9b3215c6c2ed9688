"""Runs each fuzz target for some time: run.py SECONDS [TARGET...]

The seeds come from real jobs. What a target learns is kept in build/fuzz/corpus, and an input that
crashes it, hangs it or takes too much memory in build/fuzz/found.
"""

import gzip
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
from support import traces
from support.gpu import RIG, on_driver, on_rig
from support.processes import JOBS, ROOT, Job, Recording

HOME = ROOT / "build/fuzz"
THIN = ROOT / "build/tests/tools/thin_capture"
LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=512", "-max_len=65536"]


def capture_seeds():
    yield (ROOT / "tests/captures/v1/capture.jscope").read_bytes()
    yield subprocess.check_output([THIN, ROOT / "tests/captures/v1-secrets", "0", "8"])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([ROOT / "build/tests/tools/simulate_ranks", folder, "2", "1", "stuck"])
        yield subprocess.check_output([THIN, f"{folder}/node0.jscope", "0", "60"])
        for variant in "0123":
            path = f"{folder}/{variant}.jscope"
            subprocess.run([ROOT / "build/tests/tools/simulate_job", path, variant], check=True)
            yield subprocess.check_output([THIN, path, "0", "1000"])
    for words, options in (
        (["launches.counted", 3], []),
        (["inside.nested", 3], []),
        (["troubles.recompiling"], []),
        (["causes.recompiling", "keyword"], []),
        (["gpu.steps", 3], ["--gpu"]),
        (["cuda_calls.variety"], ["--gpu"]),
    ):
        python, env = (RIG, on_rig()) if "gpu.steps" in words else (sys.executable, on_driver())
        job = Job([python, JOBS / "run.py", *words], env)
        job.read()
        with tempfile.TemporaryDirectory() as folder:
            recording = Recording(folder, ["-p", job.pid, "--exact", *options])
            recording.await_live()
            job.proceed()
            recording.stop()
            job.kill()
            for first, count in (("0", "8"), ("0", "100"), ("100", "30")):
                yield subprocess.check_output([THIN, folder, first, count])


def request_seeds():
    def frame(kind, flags, stream, body):
        return len(body).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + body

    for path in (b"/metrics", b"/healthz", b"/debug/pprof/profile?seconds=1"):
        yield b"GET %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer secret\r\n\r\n" % path
    for method, message in (
        (b"Profile", b"\x08\x64\x22\x04\x40\x01\x48\x64\x32\x01s\x48\x01"),
        (b"Terminate", b"\x0a\x01s"),
    ):
        path = b"/tensorflow.ProfilerService/" + method
        headers = b"\x83\x86\x01\x01x\x04" + bytes([len(path)]) + path
        yield b"".join(
            [
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                frame(4, 0, 0, b""),
                frame(1, 4, 1, headers),
                frame(0, 1, 1, struct.pack(">BI", 0, len(message)) + message),
            ]
        )


def trace_seeds():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stacks in True, False:
            events = traces.kineto_events(1, stacks)
            yield (text := traces.write_kineto(folder / "a", events, rank=0).read_bytes())
        yield from (gzip.compress(text), text.decode().encode("utf-16"))
        yield traces.write_tpu(folder / "a", 5).read_bytes()
        for python, words, env in (
            (sys.executable, ["inside.nested", 1], {}),
            (RIG, ["gpu.steps", 1], on_rig()),
        ):
            job = Job([python, JOBS / "run.py", "profiled.job", folder / words[0], *words], env)
            job.read(), job.proceed(), job.proceed(), job.kill()
        yield from (path.read_bytes() for path in folder.rglob("*.xplane.pb"))


def helper_seeds():
    yield b"".join(struct.pack("<II", 200, kind) + struct.pack("<Q", 1) * 24 for kind in range(8))
    # One whole piece of a plugin's profile, which has a plane with only a name.
    space = b"\x0a\x0f\x12\x0d/device:TPU:0"
    yield struct.pack("<II8Q24s", 96, 9, 1, 2, 3, 0, 0, len(space), 0, len(space), space)


SEEDS = {
    "capture": capture_seeds,
    "traces": trace_seeds,
    "requests": request_seeds,
    "helper": helper_seeds,
    "libraries": lambda: [(ROOT / "build/tests/e2e/jobs/calls").read_bytes()],
    "objects": lambda: [struct.pack("<Q", word) * 64 for word in (1, 0x10000, 0x1400_0024)],
    "symbols": lambda: [b"_ZN3xla3cpu5Thunk7ExecuteEv", b"_Z1fIDp1AIS0_IiiES1_EEvv"],
    "graphs": lambda: [
        b"cpp_fused_0(buf0)\nextern_kernels.mm(buf0, out=buf1)\ntriton_poi_1.run(buf1)\n\0"
        b'# File: a.py:3 in f, code: x\nmm: "f32[2, 3]" = torch.ops.aten.mm.default(a, b)\n'
    ],
    "bare_code": lambda: [bytes.fromhex("554889e541575348 83e4c0c5f8777402ebf9488d65f05b415f5dc3")],
    "modules": lambda: [bytes([255] * 8)],
    "executables": lambda: [bytes([255] * 8)],
    "arrays": lambda: [bytes([255] * 8)],
    "heap": lambda: [bytes([255] * 8)],
    "jit_objects": lambda: [bytes([255] * 8)],
}


def start_idle_job():
    code = "import jobs; step = jobs.scopes(); step(0); print(0, flush=True); input()"
    job = Job([sys.executable, "-c", code], {"PYTHONPATH": str(ROOT / "tests/bench")})
    job.read()
    return job


def fuzz(name, seconds, job):
    corpus = HOME / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    (HOME / "found").mkdir(exist_ok=True)
    for number, seed in enumerate([] if (corpus / "seed0").exists() else SEEDS[name]()):
        (corpus / f"seed{number}").write_bytes(seed)
    command = [HOME / f"tests/fuzz/fuzz_{name}", corpus, f"-max_total_time={seconds}", *LIMITS]
    command += ["-close_fd_mask=3", f"-artifact_prefix={HOME}/found/{name}-"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        env = {"FUZZ_JOB": str(job.pid), "FUZZ_FOLDER": folder, "G_SLICE": "always-malloc"}
        env["G_DEBUG"] = "fatal-criticals"
        result = subprocess.run(command, env=os.environ | env, stderr=subprocess.PIPE)
    log = result.stderr.decode(errors="replace")
    if result.returncode != 0:
        print(f"{name} failed:\n" + re.sub(r"(?m)^(#\d+\t|INFO|\tNEW_FUNC).*\n", "", log))
        return False
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log).groups()
    print(f"{name}: {runs} inputs, {edges} edges, nothing found", flush=True)
    return True


def main(seconds, *names):
    job = start_idle_job()
    try:
        return all([fuzz(name, seconds, job) for name in names or SEEDS])
    finally:
        job.kill()


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
