"""Starts jobs and jitscope, and waits for what they say."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
JITSCOPE = Path(os.environ.get("JITSCOPE", ROOT / "build/jitscope"))
JOBS = ROOT / "tests/e2e/jobs"
TORCH_PYTHON = ROOT / "build/torch/bin/python"
PATIENCE = int(os.environ.get("PATIENCE", 120))  # seconds; only a hang takes this long

# The tests choose for themselves whether jitscope seems to run under sudo.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("SUDO_", "JITSCOPE_"))}
ENVIRONMENT["JITSCOPE_NVML"] = ""  # a test that wants NVML names the stand-in


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def cpu_seconds(pid):
    """By the kernel's own count."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def stolen_ns():
    """What a hypervisor has kept from this machine's CPUs, by the kernel's own count."""
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


def freeze(process):
    """Returns once all of its threads have stopped."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def keeper_of(process):
    """The pid of the process that holds a jitscope's probes."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, name, _, parent, *_ = path.read_text(errors="replace").split()
            if (name, parent) == ("(probe-keeper)", str(process.pid)):
                return int(pid)
    raise AssertionError("jitscope has no keeper")


@contextlib.contextmanager
def frozen(process):
    """Stops a jitscope and its keeper, so the probes stay on and nothing reads their events."""
    keeper = keeper_of(process)
    os.kill(keeper, signal.SIGSTOP)
    try:
        freeze(process)
        yield
    finally:
        process.send_signal(signal.SIGCONT)
        os.kill(keeper, signal.SIGCONT)


def read_line(pipe):
    """Reads an unbuffered pipe, so that later lines stay in it."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([pipe], [], [], PATIENCE)[0], "no line came"
        byte = pipe.read(1)
        assert byte, f"the output ended after {line!r}"
        line += byte
    return line.decode()


def start(command, env=None, **options):
    return subprocess.Popen(
        [str(word) for word in command], env=ENVIRONMENT | (env or {}), bufsize=0, **options
    )


def jitscope(*arguments, status=0, env=None, prefix=(), program=JITSCOPE, **options):
    result = subprocess.run(
        [str(word) for word in (*prefix, program, *arguments)],
        env=ENVIRONMENT | (env or {}),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


class Job:
    """A program that prints a line of JSON, waits for a line, and so on."""

    def __init__(self, command, env=None):
        self.process = start(
            command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.pid = self.process.pid

    def read(self):
        return json.loads(read_line(self.process.stdout))

    def release(self):
        self.process.stdin.write(b"\n")

    def proceed(self):
        """Lets the job do its next part, and returns what it says after that."""
        self.release()
        return self.read()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


class Recording:
    """A `jitscope record` that runs in the background."""

    def __init__(self, folder, arguments, env=None, prefix=()):
        self.folder = folder
        self.process = start(
            [*prefix, JITSCOPE, "record", "-o", folder, *arguments],
            env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        )
        self.stdout = self.stderr = ""

    def await_live(self):
        try:
            while not (line := read_line(self.process.stderr)).startswith("recording"):
                self.stderr += line
        except AssertionError as error:
            error.add_note(f"jitscope has status {self.process.poll()}, and said: {self.stderr}")
            raise

    def wait(self, status=0):
        stdout, stderr = self.process.communicate(timeout=PATIENCE)
        self.stdout += stdout.decode()
        self.stderr += stderr.decode()
        assert self.process.returncode == status, self.stderr

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()


def report(folder, view):
    return json.loads(jitscope("report", folder, "--by", view, "--json").stdout)


def rows(folder, view):
    return {row["name"]: row for row in report(folder, view)["rows"]}


def counts(folder, view):
    return {name: row["count"] for name, row in rows(folder, view).items()}


def notices_of_the_job(document):
    """Leaves out the one that is true whenever this machine's host is busy."""
    pairs = zip(document["notices"], document["notice_details"], strict=True)
    return [text for text, details in pairs if details["kind"] != "stolen_time"]


def notice_kinds(folder):
    return {notice["kind"] for notice in report(folder, "module")["notice_details"]}


def notices(folder):
    return "\n".join(report(folder, "module")["notices"])


def patched_bytes(pid, names=("libjax_common.so", "xla_extension.so")):
    """How many bytes of a library's code differ in the process from those in the file."""
    [line] = [
        line.split()
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
        if line.endswith(names) and "x" in line.split()[1]
    ]
    begin, end = (int(address, 16) for address in line[0].split("-"))
    count = 0
    with (
        open(f"/proc/{pid}/mem", "rb") as memory,
        open(f"/proc/{pid}/map_files/{begin:x}-{end:x}", "rb") as file,
    ):
        memory.seek(begin)
        file.seek(int(line[2], 16))
        for _ in range(begin, end, 4096):
            loaded, stored = memory.read(4096), file.read(4096)
            if loaded != stored:
                count += sum(a != b for a, b in zip(loaded, stored, strict=False))
    return count
