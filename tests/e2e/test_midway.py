"""What was in progress when a recording began, or ends right after it happened, is reported."""

import re
from pathlib import Path

import pytest
from support.cgroups import find_mount
from support.lines import line_of
from support.processes import jitscope, notices, report, rows, wait_until


@pytest.mark.runtime
def test_a_compile_that_began_before(lab):
    job = lab.job("midway.compiling")
    wait_until(lambda: "PyClient" in jitscope("stacks", "-p", job.pid).stdout)
    folder, _ = lab.record_part(job, "--no-export", exact=False)

    [row] = report(folder, "compile")["rows"]
    [compilation] = row["compilations"]
    assert compilation["begun_before"] and compilation["xla_ns"] > 0
    assert row["caller"] == line_of("compile", "midway.py")
    assert "begun before the recording" in jitscope("report", folder, "--by", "compile").stdout


@pytest.mark.runtime
def test_a_job_that_exits_at_once_is_told_that_it_ran_no_ops(lab, needs_ops):
    folder = lab.folder()
    jitscope("record", "-o", folder, "--", *lab.job_command("midway.nothing_and_exit"))
    assert "jit_forgets ran no ops" in notices(folder)


def freezer():
    """A cgroup mount, its file that freezes, and the words that freeze and thaw."""
    if mount := find_mount(2):
        return mount, "cgroup.freeze", "1", "0"
    return find_mount(1, "freezer"), "freezer.state", "FROZEN", "THAWED"


@pytest.mark.alone
@pytest.mark.parametrize("frozen_first", [False, True])
def test_a_frozen_cgroup_is_not_execution(lab, frozen_first):
    mount, file, frozen, thawed = freezer()
    cgroup, job = lab.cgroup(mount), lab.job("ahead.loop", "one, annotated")
    cgroup.add(job.pid)
    lab.at_end(lambda: (cgroup.folder / file).write_text(thawed))

    def cpu_ticks():
        return int(Path(f"/proc/{job.pid}/stat").read_text().rpartition(")")[2].split()[11])

    def start_and_freeze():
        before = cpu_ticks()
        job.release()
        wait_until(lambda: cpu_ticks() > before + 20)
        (cgroup.folder / file).write_text(frozen)

    def recorded_ns():
        return report(recording.folder, "module")["duration_ns"]

    if frozen_first:
        start_and_freeze()
    recording = lab.record("-p", job.pid, "--no-export")
    if not frozen_first:
        start_and_freeze()
    start = recorded_ns()
    wait_until(lambda: recorded_ns() > start + 2.5e9)
    (cgroup.folder / file).write_text(thawed)
    job.read()
    recording.stop()

    folder = recording.folder
    assert re.search(r"cgroup frozen, for [\d.]+ s", notices(folder))
    assert all(row["max_ns"] < 0.5e9 for row in rows(folder, "module").values())
    assert all(step["execution_ns"] < 0.5e9 for step in report(folder, "step")["rows"])
    assert frozen_first or report(folder, "step")["series"][0]["blocked_ns"] > 1e9
