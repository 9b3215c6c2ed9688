"""The helper leaves a job as it found it, and says why when it cannot work."""

import json
import mmap
import random
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.gpu import channel_of, on_driver
from support.processes import (
    JITSCOPE,
    JOBS,
    ROOT,
    counts,
    freeze,
    frozen,
    jitscope,
    notices,
    report,
    rows,
    wait_until,
)
from support.xspace import XSpace

HELPER = ROOT / "build/libjitscope-helper.so"
HEAD = slice(192, 200)
RING_OFFSET = 4096
FILTERED = [sys.executable, JOBS / "filtered.py"]
IDLE = {"subscribed": 0, "hooked": 0}


def state_of(pid):
    return re.search(r"State:\t(.)", Path(f"/proc/{pid}/status").read_text())[1]


def test_it_links_only_an_old_libc_and_is_inside_the_program():
    headers = subprocess.check_output(["objdump", "-p", HELPER], text=True)
    assert set(re.findall(r"NEEDED +(\S+)", headers)) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 17
    assert subprocess.check_output([JITSCOPE, "helper"]) == HELPER.read_bytes()


def test_a_module_that_first_ran_just_before_the_stop_has_its_hlo(lab):
    """jitscope is told to stop while it has the job's events still to go through."""
    job = lab.job("inside.late_product", 2000)
    room = {"JITSCOPE_RING_KB": "65536"}
    recording = lab.record("--hlo", "--exact", "-p", job.pid, "--no-export", env=room)
    job.proceed()
    wait_until(lambda: any(row["count"] for row in report(recording.folder, "op")["rows"]))
    with frozen(recording.process):
        job.proceed()
        recording.process.send_signal(signal.SIGINT)
    recording.wait()
    assert "was not fetched" not in notices(recording.folder)
    assert sum(bool(row.get("flops")) for row in report(recording.folder, "op")["rows"]) == 1


@pytest.mark.runtime
def test_hlo_gives_flops_and_the_graph_on_a_cpu_job(lab, needs_ops):
    folder, _ = lab.record_part(lab.job("inside.products"), "--hlo")
    ops = [row for row in report(folder, "op")["rows"] if row.get("flops")]
    assert sorted(row["flops"] for row in ops) == [2 * (30 * 30 * 16) * 9 * 8, 2 * 200 * 300 * 100]
    for row in ops:
        rate = row["flops"] * row["count"] / row["wall_ns"] * 1e9
        assert row["flops_per_second"] == pytest.approx(rate)
    assert "GFLOP/S" in jitscope("report", folder, "--by", "op").stdout
    assert "convolution" in XSpace(folder).graph("jit_late")


def test_the_static_build_records_a_gpu(lab):
    job = lab.job("cuda_calls.flood", 0, env=on_driver())
    program = ROOT / "build/static/jitscope"
    assert "INTERP" not in subprocess.check_output(["objdump", "-p", program], text=True)
    result = jitscope(
        "record", "--gpu", "-p", job.pid, "-d", 0.1, "-o", lab.folder(), program=program
    )
    assert "CUPTI's own cost" in result.stderr


def test_a_preloaded_helper_sleeps_until_it_is_asked_and_can_be_asked_again(lab):
    job = lab.job("cuda_calls.watched", env=on_driver(CUDA_INJECTION64_PATH=HELPER))
    assert job.greeting == IDLE
    for _ in range(2):
        folder, during = lab.record_part(job, "--gpu")
        assert during == {"subscribed": 1, "hooked": 1}
        assert report(folder, "op")["quality"]["gpu_records"] == 4
        wait_until(lambda: not job.proceed()["subscribed"])
    assert "memfd:jitscope-helper" not in Path(f"/proc/{job.pid}/maps").read_text()


def test_it_goes_idle_by_itself_when_jitscope_is_killed(lab):
    job = lab.job("cuda_calls.watched", env=on_driver())
    recording = lab.record("--gpu", "-p", job.pid)
    assert job.proceed()["subscribed"]
    recording.kill()
    wait_until(lambda: job.proceed() == IDLE)
    assert channel_of(job.pid).stat().st_blocks * 512 <= RING_OFFSET


@pytest.mark.parametrize(("version", "options"), [(23, []), (130501, ["--keep-cupti"])])
def test_cupti_is_left_but_not_finalized_where_that_is_unsafe_or_unwanted(lab, version, options):
    job = lab.job("cuda_calls.watched", "graph", env=on_driver(STANDIN_VERSION=version))
    lab.record_part(job, "--gpu", *options)
    wait_until(lambda: job.proceed() == {"subscribed": 0, "hooked": 1})


def test_an_idle_job_can_be_recorded_again_while_cupti_waits_to_be_finalized(lab):
    job = lab.job("cuda_calls.watched", "idle", env=on_driver())
    for _ in range(2):
        folder, during = lab.record_part(job, "--gpu")
        assert during == {"subscribed": 1, "hooked": 1}
        assert "cannot be recorded" not in notices(folder)


def test_cupti_is_not_finalized_during_a_stream_capture(lab):
    job = lab.job("cuda_calls.captures_across_the_stop", env=on_driver())
    lab.record_part(job, "--gpu")
    assert job.proceed()["hooked"]
    wait_until(lambda: job.proceed() == IDLE)


def test_nothing_is_flushed_before_cuda_has_started(lab):
    job = lab.job("cuda_calls.before_cuda_starts", env=on_driver())
    jitscope("record", "--gpu", "-p", job.pid, "-d", "300ms", "-o", lab.folder())
    assert job.proceed() == "done"


def test_a_forked_child_does_not_write_into_the_channel(lab):
    folder, status = lab.record_part(lab.job("cuda_calls.forks", env=on_driver()), "--gpu")
    assert status == 0
    assert report(folder, "op")["quality"]["gpu_records"] == 8
    assert "Memset" not in rows(folder, "kernel")


def test_a_job_is_not_held_up_by_a_stopped_jitscope_and_drops_are_counted(lab):
    launches = 500
    job = lab.job("cuda_calls.flood", launches, env=on_driver())
    recording = lab.record("--gpu", "-p", job.pid, "--no-export")
    freeze(recording.process)
    job.proceed()
    recording.process.send_signal(signal.SIGCONT)
    recording.stop()
    quality = report(recording.folder, "op")["quality"]
    assert quality["lost_gpu_records"] > 0
    assert 0 <= quality["gpu_records"] + quality["lost_gpu_records"] - 1000 * launches <= launches


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("cuda_calls.watched", {"STANDIN_VERSION": 140000}, "CUPTI version 140000 is unknown"),
        ("cuda_calls.subscribed_already", {}, "CUPTI has another subscriber"),
    ],
)
def test_an_unusable_cupti_costs_only_the_gpu_activity(lab, name, settings, cause):
    job = lab.job(name, env=on_driver(**settings))
    folder, after = lab.record_part(job, "--gpu")
    assert cause in notices(folder)
    assert after == job.greeting
    assert lab.perfetto(folder).span_counts()["cuLaunchKernel"] == 4


def test_a_failed_start_of_cupti_is_tried_again_at_the_next_recording(lab):
    job = lab.job("cuda_calls.watched", env=on_driver(STANDIN_FAILED_STARTS=1))
    first, second = (lab.record_part(job, "--gpu")[0] for _ in range(2))
    assert "CUPTI failed with error" in notices(first)
    assert report(second, "op")["quality"]["gpu_records"] == 4


def test_a_job_without_cupti(lab, tmp_path):
    shutil.copy(ROOT / "build/cuda13/libcuda.so.1", tmp_path)
    # The machine may have a CUDA toolkit of its own.
    hide = 'for d in /usr/local/cuda*/; do [ ! -d $d ] || mount -t tmpfs none $d; done; exec "$@"'
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        hide,
        "sh",
        *lab.job_command("cuda_calls.without_cupti"),
    ]
    folder, _ = lab.record_part(lab.start(command, on_driver(LD_LIBRARY_PATH=tmp_path)), "--gpu")
    assert "no CUPTI was found" in notices(folder)


def test_the_helper_alone_needs_no_bpf(lab):
    job = lab.job("cuda_calls.watched", env=on_driver())
    recording = lab.record("--gpu", "--helper-only", "-p", job.pid)
    assert "bpf-map" not in Path(f"/proc/{recording.process.pid}/maps").read_text()
    job.proceed()
    recording.stop()
    assert rows(recording.folder, "kernel")["kernel_0"]["gpu_ns"] == 20_000


def test_a_job_without_cuda(lab):
    folder, _ = lab.record_part(lab.job("launches.counted", 3), "--gpu")
    assert "no target loaded CUDA" in notices(folder)
    assert counts(folder, "module") == {"jit_step": 3, "jit_bump": 6}


def test_a_stopped_job_stays_stopped_and_untouched(lab):
    job = lab.job("launches.counted", 3)
    freeze(job.process)
    recording = lab.record("--hlo", "--exact", "-p", job.pid)
    assert state_of(job.pid) == "T"
    job.process.send_signal(signal.SIGCONT)
    job.proceed()
    recording.stop()
    assert "it is stopped" in notices(recording.folder)
    assert counts(recording.folder, "module")["jit_step"] == 3


def test_a_seccomp_filter_that_would_kill_the_job_is_not_tried(lab):
    job = lab.job("launches.sandboxed", 3, "no memfd")
    folder, result = lab.record_part(job, "--hlo")
    assert "seccomp filter would kill it" in notices(folder)
    assert result == job.greeting


@pytest.mark.parametrize("is_preloaded", [False, True])
def test_a_jitscope_under_seccomp_cannot_check_a_jobs_filter_and_says_what_to_do(lab, is_preloaded):
    env = on_driver(CUDA_INJECTION64_PATH=HELPER) if is_preloaded else on_driver()
    job = lab.start([*FILTERED, *lab.job_command("cuda_calls.watched")], env)
    recording = lab.record("--gpu", "--no-export", "-p", job.pid, prefix=FILTERED)
    assert job.proceed()["subscribed"] == is_preloaded
    recording.stop()
    assert ("has a filter of its own" in notices(recording.folder)) != is_preloaded
    assert lab.record_part(job, "--gpu", "--no-export")[1]["subscribed"]


def test_the_unit_for_gpus_puts_no_seccomp_filter_on_the_agent(tmp_path):
    """systemd says which of the settings that it enforces through seccomp are in force."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = Path(shutil.copy(ROOT / "packaging/jitscope-agent.service", tmp_path))
    by_seccomp = re.compile(
        "SystemCall|Restrict|LockPersonality|MemoryDeny|PrivateDevices|"
        "Protect(Clock|Kernel|Hostname)"
    )

    def filters():
        words = ["systemd-analyze", "security", "--offline=true", "--json=short", unit]
        settings = json.loads(subprocess.check_output(words))
        return [s["name"] for s in settings if s["set"] and by_seccomp.match(s["name"])]

    assert filters()
    Path(f"{unit}.d").mkdir()
    shutil.copy(ROOT / "packaging/jitscope-agent-gpu.conf", f"{unit}.d")
    assert filters() == []


def test_a_second_jitscope_is_told_that_the_helper_is_taken(lab):
    job = lab.job("cuda_calls.watched", env=on_driver())
    first = lab.record("--gpu", "-p", job.pid)
    folder, _ = lab.record_part(job, "--gpu")
    first.stop()
    assert "another jitscope is using its helper" in notices(folder)
    assert report(first.folder, "op")["quality"]["gpu_records"] == 4


@pytest.mark.parametrize("framed", [False, True])
def test_corrupt_shared_memory(lab, framed):
    """Either all is noise, or the messages have good sizes and noise inside."""
    job = lab.job("cuda_calls.watched", env=on_driver())
    recording = lab.record("--gpu", "--exact", "-p", job.pid)
    noise = random.Random(1)
    words = [b"\0" * 8, b"\1" + b"\0" * 7, b"\xff" * 8]
    freeze(recording.process)
    freeze(job.process)  # the test takes the helper's place as the writer
    with open(channel_of(job.pid), "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory.seek(RING_OFFSET + int.from_bytes(memory[HEAD], "little"))
        for n in range(4000):
            header = (200).to_bytes(4, "little") + (n % 9).to_bytes(4, "little")
            body = b"".join(noise.choice([*words, noise.randbytes(8)]) for _ in range(24))
            memory.write((header if framed else noise.randbytes(8)) + body)
        memory[HEAD] = (memory.tell() - RING_OFFSET).to_bytes(8, "little")
    job.process.send_signal(signal.SIGCONT)
    recording.process.send_signal(signal.SIGCONT)
    job.proceed()
    recording.stop()
    assert ("were dropped" if framed else "shared memory is corrupt") in notices(recording.folder)
    assert report(recording.folder, "thread")["quality"]["complete"]
    wait_until(lambda: not job.proceed()["subscribed"])
