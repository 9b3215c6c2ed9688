"""Loading the helper into a running process, with things going wrong at each step."""

import itertools
import signal
import subprocess
from pathlib import Path

import pytest
from support.processes import (
    ENVIRONMENT,
    JITSCOPE,
    JOBS,
    ROOT,
    jitscope,
    notices,
    read_line,
    wait_until,
)

WAITS = ("read", "nanosleep", "timedwait", "poll")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    driver = ROOT / "build/cuda13/libcuda.so.1"
    link = [driver, f"-Wl,-rpath,{driver.parent}", "-pthread", "-lm"]
    build = ["cc", "-O1", "-D_GNU_SOURCE", "-o"]
    subprocess.run([*build, folder / "waiter", JOBS / "waiter.c", *link], check=True)
    for name in ("trip", "refuse"):
        library = [folder / f"{name}.so", "-shared", "-fPIC", JOBS / f"{name}.c"]
        subprocess.run([*build, *library], check=True)
    return folder


def has_helper(pid):
    return "jitscope-channel" in Path(f"/proc/{pid}/maps").read_text()


def is_untraced(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    try:
        return all("TracerPid:\t0\n" in (task / "status").read_text() for task in tasks)
    except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return False


def record(lab, job, programs, **trip):
    folder = lab.folder()
    environment = ENVIRONMENT | {"LD_PRELOAD": programs / "trip.so"} | trip
    command = [JITSCOPE, "record", "--gpu", "--no-export", "-d", "1ms", "-p", str(job.pid)]
    done = subprocess.run([*command, "-o", folder], env=environment, capture_output=True)
    return done.returncode, folder


@pytest.mark.parametrize("wait", WAITS)
def test_the_borrowed_thread_notices_nothing(lab, programs, wait):
    job = lab.start([programs / "waiter", wait])
    assert record(lab, job, programs)[0] == 0
    assert has_helper(job.pid)
    assert job.proceed() == "intact"


def test_a_kernel_that_lets_only_a_tracer_write_code(lab, programs):
    job = lab.start([programs / "waiter", "read"])
    _, folder = record(lab, job, programs, LD_PRELOAD=programs / "refuse.so", REFUSE="code")
    assert has_helper(job.pid), notices(folder)
    assert job.proceed() == "intact"


def test_jitscope_is_killed_after_each_step(lab, programs):
    loaded = []
    for step in itertools.count(1):
        job = lab.start([programs / "waiter", "read"])
        status, _ = record(lab, job, programs, TRIP_STEP=str(step), TRIP_PID="0")
        wait_until(lambda job=job: is_untraced(job.pid))
        assert job.proceed() == "intact"
        if status == 0:
            break
        assert status == -signal.SIGKILL
        loaded.append(job)
    assert len(loaded) >= 8
    wait_until(lambda: has_helper(loaded[-2].pid))  # killed with the registers set, and attached
    assert not has_helper(loaded[-3].pid)


@pytest.mark.parametrize("step", range(1, 9))
def test_the_job_is_killed_after_each_step(lab, programs, step):
    job = lab.start([programs / "waiter", "read"])
    status, folder = record(lab, job, programs, TRIP_STEP=str(step), TRIP_PID=str(job.pid))
    assert (status, job.process.wait()) == (0, -signal.SIGKILL)
    assert "cannot be recorded" in notices(folder)


def test_a_loader_that_is_busy_holds_up_no_thread_of_the_job(lab, programs):
    job = lab.start([programs / "waiter", "loader"])
    status, folder = record(lab, job, programs)
    assert status == 0
    assert "did not start in time" in notices(folder)
    assert job.proceed() == "intact"
    wait_until(lambda: has_helper(job.pid))


def test_the_loaders_own_reason_is_passed_on(lab, programs):
    hide = 'mount -t tmpfs none /proc && exec "$@"'
    job = lab.start(["unshare", "--mount", "sh", "-c", hide, "sh", programs / "waiter", "read"])
    assert "its loader refused the helper: /proc/self" in notices(record(lab, job, programs)[1])
    assert job.proceed() == "intact"


def test_ptrace_is_refused(lab, programs):
    parent = lab.start([programs / "waiter", "traced"])
    result = jitscope("record", "--gpu", "-d", "1ms", "-p", parent.greeting, "-o", lab.folder())
    assert "ptrace is refused" in result.stderr
    parent.release()
    assert read_line(parent.process.stdout) == '"intact"\n'
