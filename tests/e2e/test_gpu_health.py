"""What NVML says of a GPU is in the traces, `top` and the agent, and only trouble is a finding."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.agent import as_user
from support.gpu import on_driver
from support.processes import ROOT, jitscope, notice_kinds, report, wait_until

POWER_CAP, HARDWARE, THERMAL, POWER_BRAKE = 0x4, 0x8, 0x20, 0x80
LOST = 15
HOT = {"clock": 900, "reasons": THERMAL, "temperature": 91}
ROUNDS = 2.5  # seconds that hold several readings


class Nvml:
    """A copy of the stand-in, with GPUs of its own."""

    def __init__(self, folder):
        self.library = Path(shutil.copy(ROOT / "build/standin-nvml.so", folder))
        self.env = {"JITSCOPE_NVML": str(self.library)}

    def set(self, *gpus):
        draft = self.library.with_name("draft")
        lines = (" ".join(f"{name}={value}" for name, value in gpu.items()) for gpu in gpus)
        draft.write_text("".join(f"{line}\n" for line in lines))
        draft.rename(f"{self.library}.txt")


@pytest.fixture
def nvml(lab):
    return Nvml(lab.folder())


@pytest.fixture(scope="module")
def pid(module_lab):
    return module_lab.job("cuda_calls.before_cuda_starts", env=on_driver()).pid


def reader_of(process):
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            if Path(f"/proc/{child}/comm").read_text() == "nvml-reader\n":
                return int(child)
    return None


def is_gone(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def record(lab, nvml, pids, *stages, seconds=ROUNDS):
    """Each stage is a list of GPUs. The last one lasts for those seconds."""
    nvml.set(*stages[0])
    recording = lab.record("-p", pids, env=nvml.env)
    wait_until(lambda: reader_of(recording.process))
    for stage in stages[1:]:
        time.sleep(1)
        nvml.set(*stage)
    time.sleep(seconds)
    recording.stop()
    return recording.folder


def finding(folder):
    findings = json.loads(jitscope("report", folder, "--json").stdout)["findings"]
    return next((found for found in findings if found["kind"] == "gpu_unhealthy"), None)


def counters(trace):
    """The last value of each."""
    return dict(
        trace.query("""select name, cast(value as int) from counter
            join counter_track on track_id = counter_track.id
            where name like 'nvidia-smi%' order by ts""")
    )


def test_healthy_gpus_are_drawn_and_give_no_finding(lab, nvml, pid):
    gpus = [
        {"pid": pid, "clock": 1200, "reasons": POWER_CAP, "power": 699600, "uncorrected": 2},
        {"pid": pid, "use": 0, "clock": 345, "reasons": 1 | HARDWARE},
        {"pid": pid, "clock": 1900, "reasons": THERMAL, "remapping_waits": 1},
        {"pid": 1, **HOT, "remapping_failed": 1},
    ]
    later = [gpus[0] | {"corrected": 5, "xid": 31}, *gpus[1:3], gpus[3] | {"xid": 79}]
    folder = record(lab, nvml, pid, gpus, later)
    assert finding(folder) is None
    assert not any("nvml" in kind for kind in notice_kinds(folder))

    trace = lab.perfetto(folder)
    drawn = counters(trace)
    assert {name.split()[2] for name in drawn} == {"0:", "1:", "2:"}
    assert {name.partition("0: ")[2]: n for name, n in drawn.items() if "GPU 0" in name} == {
        "use (percent)": 97,
        "clock (MHz)": 1200,
        "power (W)": 700,
        "temperature (Celsius)": 60,
        "throttled (0 or 1)": 0,
        "corrected ECC errors (count)": 5,
        "uncorrected ECC errors (count)": 2,
    }
    assert trace.query("select name from slice where name like 'Xid%'") == [
        ("Xid 31 on nvidia-smi's GPU 0",)
    ]
    [xspace] = folder.glob("**/*.xplane.pb")
    assert f"GPU 0: clock (MHz) of {pid}".encode() in xspace.read_bytes()


def test_each_throttled_gpu_is_named_with_its_cause(lab, nvml, pid):
    gpus = [
        {},
        HOT | {"is_old": 1},
        {"clock": 495, "reasons": POWER_BRAKE | HARDWARE},
        {"clock": 800, "reasons": POWER_CAP, "limit": 300000, "bad_name": 1},
    ]
    found = finding(record(lab, nvml, pid, [gpu | {"pid": pid} for gpu in gpus]))
    before, hot, braked, limited = found["evidence"].split(" of nvidia-smi ")
    assert before == "GPU 1" and "cooling" in found["next_step"]
    assert hot.startswith("(Stand-in H100, GPU-standin-1) was held to 900 of its 1980 MHz by heat")
    assert "91 °C" in hot and "power brake" in braked
    assert "300 W, and its default 700 W" in limited and f"({'?' * 95}, GPU-" in limited


def test_one_slow_reading_is_no_finding_however_many_processes_share_it(lab, nvml, pid):
    other = lab.job("cuda_calls.before_cuda_starts", env=on_driver()).pid
    users = {"pid": pid, "other_pid": other}
    nvml.set(users)
    recording = lab.record("-p", f"{pid},{other}", env=nvml.env)
    for gpu, seconds in ({}, 0.5), (HOT, 0.8), ({}, 0.6):
        nvml.set(users | gpu)
        time.sleep(seconds)
    recording.stop()
    [(slow,)] = lab.perfetto(recording.folder).query("select count(*) from counter where value=900")
    assert slow in (2, 4) and finding(recording.folder) is None


def test_each_failing_gpu_is_named(lab, nvml, pid):
    troubles = {
        "reported Xid 79": {"xid": 79, "status": LOST},
        "cannot be reached": {"status": LOST, "pid": 0},
        "had 3 ECC errors": {"uncorrected": 4},
        "has failed to replace a bad row": {"remapping_failed": 1},
    }
    well = {"pid": pid, "uncorrected": 1}
    folder = record(lab, nvml, pid, [well] * 4, [well | bad for bad in troubles.values()])
    found = finding(folder)
    for index, words in enumerate(troubles):
        assert f"GPU-standin-{index}) {words}" in found["evidence"]
    assert "Failing GPU" in jitscope("report", folder).stdout


def test_a_gpu_that_hangs_holds_up_neither_the_others_nor_the_end(lab, nvml, pid):
    well = {"pid": pid}
    nvml.set(well, well)
    recording = lab.record("-p", pid, "--no-export", env=nvml.env)
    reader = wait_until(lambda: reader_of(recording.process))
    time.sleep(1)
    nvml.set(well | HOT, well | {"hangs": 1})
    time.sleep(12)
    began = time.monotonic()
    recording.stop()
    assert time.monotonic() - began < 5 and is_gone(reader)
    evidence = finding(recording.folder)["evidence"]
    assert "standin-0) was held" in evidence and "standin-1) has not answered NVML" in evidence
    assert {"kind": "nvml_silent", "gpu": 1} in report(recording.folder, "module")["notice_details"]


def test_the_reader_has_no_privileges_and_dies_with_jitscope(lab, nvml, pid):
    nvml.set({"pid": pid, "hangs": 1})
    recording = lab.record("-p", pid, env=nvml.env)
    reader = wait_until(lambda: reader_of(recording.process))
    wait_until(lambda: nvml.library.name in Path(f"/proc/{reader}/maps").read_text())
    assert "CapPrm:\t0000000000000000" in Path(f"/proc/{reader}/status").read_text()
    assert Path(f"/proc/{reader}/environ").read_bytes() == b""
    recording.process.send_signal(signal.SIGKILL)
    wait_until(lambda: is_gone(reader))


@pytest.mark.parametrize(
    ("gpu", "kind"),
    [({"starts_late": 1}, "nvml_slow_start"), ({"status": LOST}, "gpu_unreachable")],
)
def test_what_nvml_cannot_say_is_a_notice(lab, nvml, pid, gpu, kind):
    folder = record(lab, nvml, pid, [{"pid": pid} | gpu], seconds=3)
    assert kind in notice_kinds(folder) and finding(folder) is None


def test_a_reader_that_dies_is_a_notice(lab, nvml, pid):
    folder = record(lab, nvml, pid, [{"pid": pid}], [{"crashes": 1}], seconds=1.5)
    notices = report(folder, "module")["notice_details"]
    assert {"kind": "no_nvml", "cause": "nvml-reader has ended"} in notices


def test_without_nvml_the_rest_is_recorded(lab, pid):
    folder = lab.folder()
    missing = {"JITSCOPE_NVML": "/nowhere/libnvidia-ml.so.1"}
    jitscope("record", "-p", pid, "-d", "1s", "-o", folder, env=missing)
    document = report(folder, "module")
    [notice] = [found for found in document["notice_details"] if found["kind"] == "no_nvml"]
    assert "No such file" in notice["cause"] and document["quality"]["complete"]


def test_it_runs_only_while_a_target_has_the_driver(lab, nvml):
    bystander = lab.launch(["sleep", "600"])
    job = lab.job("cuda_calls.before_cuda_starts", env=on_driver())
    nvml.set({"pid": job.pid})
    alone = lab.record("-p", bystander.pid, env=nvml.env)
    both = lab.record("-p", f"{bystander.pid},{job.pid}", env=nvml.env)
    reader = wait_until(lambda: reader_of(both.process))
    assert reader_of(alone.process) is None
    job.kill()
    wait_until(lambda: is_gone(reader))
    both.stop()
    assert "no_nvml" not in notice_kinds(both.folder)


def test_a_gpu_whose_users_are_not_known_says_so(lab, nvml, pid):
    folder = record(lab, nvml, pid, [HOT | {"hides_users": 1}], seconds=3)
    assert finding(folder)["evidence"].endswith("NVML did not say whether the job uses it.")


def test_in_a_pid_namespace_the_hosts_pids_leave_the_users_in_doubt(lab, nvml):
    nvml.set(HOT | {"pid": 4_000_000}, HOT)
    code = f"import ctypes, time; ctypes.CDLL('{ROOT}/build/cuda13/libcuda.so.1'); time.sleep(3.5)"
    folder = lab.folder()
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    jitscope("record", "-o", folder, "--", lab.python, "-c", code, env=nvml.env, prefix=inside)
    evidence = finding(folder)["evidence"]
    assert "NVML did not say" in evidence and "GPU 0" in evidence and "GPU 1" not in evidence


def test_the_library_is_not_sought_where_the_job_would_seek_it(lab, nvml, pid):
    nvml.set({"pid": pid})
    env = {"JITSCOPE_NVML": nvml.library.name, "LD_LIBRARY_PATH": str(nvml.library.parent)}
    folder = lab.folder()
    jitscope("record", "-p", pid, "-d", "1s", "-o", folder, env=env)
    assert "no_nvml" in notice_kinds(folder)


def test_top_shows_the_gpus_in_use(nvml, pid):
    nvml.set({"pid": 1}, {"pid": pid} | HOT)
    lines = jitscope("top", "-p", pid, "-d", "2s", env=nvml.env).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines if "H100" in line] == [
        "1 97% 900 MHz 450 W 91 C throttled: heat Stand-in H100"
    ]


def test_the_agent_shows_a_gpu_only_to_those_who_could_debug_its_user(lab, nvml):
    job = lab.gpu_job("gpu.steps", 1)
    gpu = {"pid": job.pid} | HOT
    nvml.set({"hides_users": 1}, gpu)
    agent = lab.agent("-p", job.pid, prefix=["env", f"JITSCOPE_NVML={nvml.library}"])
    wait_until(lambda: agent.metric("jitscope_gpu_use_ratio"))
    assert agent.metric("jitscope_gpu_use_ratio", 'gpu="1"') == 0.97
    assert agent.metric("jitscope_gpu_clock_hertz", "present") == 900e6
    assert agent.metric("jitscope_gpu_power_watts", "drawn") == 450
    assert agent.metric("jitscope_gpu_throttled", "heat") == 1
    nvml.set({"hides_users": 1}, gpu | {"xid": 48})
    wait_until(lambda: agent.metric("jitscope_gpu_xids_total", "hardware") == 1)
    with as_user(60001):
        assert b'gpu="' not in agent.get("/metrics")
    found = wait_until(lambda: finding(agent.dump(lab.folder())))  # once its log is flushed
    assert "Xid 48" in found["evidence"]
