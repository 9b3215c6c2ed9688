"""What the agent keeps on disk, and how it is deployed."""

import os
import re
import subprocess
from pathlib import Path

from support import runc
from support.agent import LOOPBACK
from support.processes import JITSCOPE, ROOT, counts, jitscope, notices, report, rows, wait_until


def await_ops(lab, agent):
    def has_ops():
        folder = agent.dump(lab.folder(), "--no-export")
        ops = [op for op in report(folder, "op")["rows"] if op.get("module") == "jit_doomed_step"]
        return sum(op["samples"] for op in ops) >= 3

    wait_until(has_ops)


def assert_named(folder):
    assert counts(folder, "module")["jit_doomed_step"] > 0
    assert rows(folder, "scope")["jit(doomed_step)/doomed_scope"]["samples"] > 0
    assert any(row.get("module") == "jit_doomed_step" for row in report(folder, "op")["rows"])


def test_the_last_seconds_outlive_the_job_and_the_agent(lab):
    cgroup, job = lab.cgroup(), lab.job("fleet.endless", "doomed")
    cgroup.add(job.pid)
    agent = lab.agent("--cgroup", cgroup.folder, "--max-disk", "64M")
    await_ops(lab, agent)
    wait_until(lambda: agent.metric("jitscope_step_seconds_count") > 50)

    job.proceed()
    slow = Path(agent.await_line("a step took").split()[-1])
    stalled = max(report(slow, "step")["rows"], key=lambda step: step["wall_ns"])
    assert stalled["wall_ns"] > 1e9 and stalled["outlier"]
    assert slow.name.endswith(f"slow-step-{job.pid}")
    job.proceed()  # too soon for another
    wait_until(lambda: agent.metric("jitscope_dumps_total", "slow-step", "skipped"))

    job.kill()
    death = Path(agent.await_line("killed by SIGKILL").split()[-1])
    assert_named(death)
    assert "killed by SIGKILL" in notices(death)
    assert sorted((agent.state / "dumps").iterdir(), key=str) == sorted([slow, death], key=str)

    agent.kill()
    folder = agent.dump(lab.folder())
    assert_named(folder)
    assert lab.perfetto(folder).counts()["killed by SIGKILL"] == 1
    assert report(agent.dump(lab.folder(), "--last", "1s"), "op")["duration_ns"] == 10**9

    lab.agent("--cgroup", cgroup.folder, state=agent.state).stop()
    assert_named(next(agent.state.glob("dumps/*earlier-run")))


def test_the_agent_follows_a_job_through_its_set_up_into_a_hang(lab):
    job = lab.job("fleet.sets_up_and_hangs", 65534)
    agent = lab.agent("-p", job.pid, "--overhead", "50%")
    job.proceed()
    dump = Path(agent.await_line("no step has ended").split()[-1])
    assert max(row["max_ns"] for row in report(dump, "wait")["rows"]) > 2e9
    assert agent.metric("jitscope_launches_total", "jit_main_step") > 100
    assert agent.metric("jitscope_launches_total", "(other)") > 0

    assert agent.metric("jitscope_processes", 'uid="65534"') == 1
    job.proceed()
    wait_until(lambda: agent.metric("jitscope_processes", 'uid="0"') == 1)
    assert agent.metric("jitscope_processes", 'uid="65534"') == 0


def test_the_cap_holds_and_a_late_part_stands_alone(lab):
    """A tiny cap and a large budget make the flight recorder go round many times."""
    cgroup, job = lab.cgroup(), lab.job("fleet.endless", "doomed")
    hot = lab.job("launches.endless")
    for pid in (job.pid, hot.pid):
        cgroup.add(pid)
    agent = lab.agent("--cgroup", cgroup.folder, "--max-disk", "1M", "--overhead", "100%")
    [first] = sorted(agent.state.glob("*.segment"))[:1]
    wait_until(lambda: not first.exists())
    hot.kill()
    await_ops(lab, agent)
    agent.stop()
    assert sum(path.stat().st_size for path in agent.state.rglob("*")) < 1 << 20
    folder = agent.dump(lab.folder(), "--last", "1h")
    assert_named(folder)
    assert "went back only" in notices(folder)
    assert all(row["name"] for row in report(folder, "thread")["rows"] if row["pid"] == job.pid)
    lab.perfetto(folder)


def test_the_agent_finds_jax_by_itself_and_nothing_else(lab):
    """In a PID namespace of its own, with no target."""
    script = 'sleep infinity & sleep infinity | "${@:2}" > /dev/null & exec "$0" agent $1'
    state = lab.folder()
    prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "bash", "-c", script]
    options = " ".join(["--state", str(state), *LOOPBACK])
    agent = lab.agent(
        state=state,
        command=[*prefix, JITSCOPE, options, *lab.job_command("fleet.endless", "doomed")],
    )
    wait_until(lambda: agent.metric("jitscope_launches_total", "jit_doomed_step"))
    await_ops(lab, agent)  # the disk is up to a second behind the metrics
    threads = report(agent.dump(lab.folder(), "--no-export"), "thread")["rows"]
    assert len({row["pid"] for row in threads}) == 1


def test_the_static_build_runs_as_the_manifests_say(lab):
    """In an empty image, with the host's PID namespace and exactly the listed capabilities."""
    unit = (ROOT / "packaging/jitscope-agent.service").read_text()
    manifest = (ROOT / "packaging/kubernetes.yaml").read_text()
    capabilities = [f"CAP_{name}" for name in re.search(r"add: \[(.*)\]", manifest)[1].split(", ")]
    in_unit = " ".join(re.findall("^CapabilityBoundingSet=(.*)", unit, re.M)).split()
    assert in_unit == capabilities
    if not (image := os.environ.get("IMAGE_ROOT")):  # which `make test-image` builds
        subprocess.run(["make", "-s", "static"], cwd=ROOT, check=True, capture_output=True)

    job, state, bundle = lab.job("fleet.endless", "doomed", 60001), lab.folder(), lab.folder()
    mounts = [
        runc.bind(Path(image or ROOT / "build/static", "jitscope"), "/jitscope"),
        runc.bind(state, "/state", "rw"),
    ]
    words = ["/jitscope", "agent", "-p", job.pid, "--state", "/state", *LOOPBACK]
    name = f"jitscope-test-{job.pid}"
    lab.at_end(lambda: runc.delete(name))
    agent = lab.agent(
        state=state, command=runc.command(bundle, name, words, mounts, None, capabilities, own=())
    )
    await_ops(lab, agent)
    folder = agent.dump(lab.folder())
    assert_named(folder)
    assert "CAP_" not in notices(folder)
    held = re.search(r"CapEff:\s(\w+)", Path(f"/proc/{runc.pid(name)}/status").read_text())[1]
    assert int(held, 16).bit_count() >= len(capabilities) - 1  # it may have dropped SYS_ADMIN
    assert agent.get("/debug/pprof/profile?seconds=1")[:2] == b"\x1f\x8b"


def test_an_agent_with_gpu_keeps_the_hlo_for_its_dumps(lab):
    job = lab.job("fleet.endless", "doomed")
    agent = lab.agent("-p", job.pid, "--gpu")
    wait_until(lambda: any(path.stat().st_size > 100 for path in agent.state.glob("*.modules")))
    await_ops(lab, agent)
    [path] = agent.dump(lab.folder(), "--last", "100ms").glob("plugins/profile/*/*.pb")
    assert b"Hlo Proto" in path.read_bytes()
    job.kill()
    assert agent.process.wait() == 0  # its only target is gone
    assert "--last" in jitscope("dump", "--help").stdout
