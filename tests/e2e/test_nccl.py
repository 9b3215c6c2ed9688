"""Four ranks that meet in NCCL's stand-in, or over real Gloo: one is late, missing or different."""

import json
import re
import socket
import subprocess
import time

import pytest
from support.gpu import on_driver
from support.lines import line_of
from support.processes import ROOT, jitscope, notice_kinds, report, wait_until
from support.ranks import run_part

pytestmark = pytest.mark.alone

JAX, TORCH, GLOO = "jax", "torch", "gloo"
SOURCES = {JAX: "collectives.py", TORCH: "pytorch/collectives.py", GLOO: "pytorch/collectives.py"}
# Each has made one before its 30 steps. PyTorch numbers its all-gather with them.
AWAITED = {
    JAX: "in AllReduce number 32 of NCCL's communicator ",
    TORCH: "in nccl2:all_reduce number 33 of the group default_pg",
    GLOO: "in gloo:all_reduce number 33 of the group default_pg",
}


def start(lab, kind, trouble, env=None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = free.getsockname()[1] if kind == JAX else lab.folder() / "store"
    make = lab.job_command if kind == GLOO else lab.gpu_command
    name = "collectives.train" if kind == JAX else "pytorch.collectives.train"
    rest = (4, trouble, *[GLOO] * (kind == GLOO))
    env = {"TORCH_FR_BUFFER_SIZE": "2000"} if kind == GLOO else env  # older releases have it off
    ranks = [lab.launch(make(name, meeting, rank, *rest), env) for rank in range(4)]
    for rank in ranks:
        rank.read()
    return ranks


def start_hung(lab, kind, trouble, env=None):
    ranks = start(lab, kind, trouble, env)
    run_part(ranks)
    for rank in ranks:
        rank.release()
    time.sleep(1.5)
    return ranks


def pids(ranks):
    return ",".join(str(rank.pid) for rank in ranks)


def findings(*folders):
    document = json.loads(jitscope("report", *folders, "--json").stdout)
    return {finding["kind"]: finding["evidence"] for finding in document["findings"]}


def stacks(ranks):
    return json.loads(jitscope("stacks", "-p", pids(ranks), "--json").stdout)["collectives"]


def record_as_two_hosts(lab, ranks):
    hosts = [lab.record("-p", pids(half), "--no-export") for half in (ranks[:2], ranks[2:])]
    time.sleep(2.5)
    for host in hosts:
        host.stop()
    return [host.folder for host in hosts]


def line(kind, mark):
    return line_of(mark, SOURCES[kind])


@pytest.mark.parametrize("kind", [JAX, TORCH, GLOO])
def test_a_hang_from_before_names_the_collective_and_the_missing_rank(lab, kind):
    ranks = start_hung(lab, kind, "missing")

    def check(text):
        waiting, absent = text.split(f"Rank 2 (process {ranks[2].pid} ")
        assert waiting.startswith("Ranks 0-1, 3 have waited for at least")
        assert AWAITED[kind] in waiting and line(kind, "usual") in waiting
        assert "has not come" in absent and line(kind, "absent") in absent

    [text] = stacks(ranks)
    check(text)
    found = findings(*record_as_two_hosts(lab, ranks))
    assert list(found) == ["hang"]
    check(found["hang"])
    agent = lab.agent("-p", pids(ranks))
    time.sleep(2.5)
    check(wait_until(lambda: findings(agent.dump(lab.folder(), "--no-export")).get("hang")))


def test_pytorch_without_its_flight_recorder_has_nccls_counters(lab):
    [text] = stacks(start_hung(lab, TORCH, "missing", {"TORCH_FR_BUFFER_SIZE": "0"}))
    assert text.startswith("Ranks 0-1, 3 have waited") and AWAITED[JAX] in text


@pytest.mark.parametrize(
    "kind, trouble, usual, odd",
    [
        (JAX, "name", "AllReduce number 32", "AllGather number 2"),
        (TORCH, "name", "nccl2:all_reduce number 33", r"nccl2:\w*all_gather\w* number 33"),
        (TORCH, "size", "nccl2:all_reduce .* 4000 bytes", "nccl2:all_reduce .* 2000 bytes"),
        (GLOO, "name", "gloo:all_reduce number 33", r"gloo:\w*all_gather\w* number 33"),
    ],
)
def test_ranks_that_disagree(lab, kind, trouble, usual, odd):
    ranks = start_hung(lab, kind, trouble)
    found = findings(*record_as_two_hosts(lab, ranks))
    assert list(found) == ["collective_mismatch"]
    for text in found["collective_mismatch"], *stacks(ranks):
        most, one = text.split(f"Rank 2 (process {ranks[2].pid} ")
        assert re.match(f"Ranks 0-1, 3 called {usual}", most) and re.search(f"called {odd}", one)
        assert line(kind, "odd" if trouble == "name" else "usual") in one


@pytest.mark.parametrize("kind", [JAX, TORCH, GLOO])
def test_a_healthy_job_that_is_read_at_two_moments_has_no_finding(lab, kind):
    """It rests for longer than a hang needs, and takes 30 steps between the two captures."""
    ranks = start(lab, kind, "none")
    earlier, later = lab.folder(), lab.folder()
    jitscope("record", "-p", pids(ranks[:2]), "-d", "2.5s", "--no-export", "-o", earlier)
    run_part(ranks)
    jitscope("record", "-p", pids(ranks[2:]), "-d", "2.5s", "--no-export", "-o", later)
    assert findings(earlier, later) == {}
    assert stacks(ranks) == []


@pytest.mark.parametrize("kind", [JAX, TORCH])
def test_a_late_rank(lab, kind):
    ranks = start(lab, kind, "late")
    recording = lab.record("-p", pids(ranks), "--gpu", "--exact", "--no-export")
    run_part(ranks)
    recording.stop()
    rows = report(recording.folder, "collective")["rows"]
    assert {row["name"] for row in rows} == {"AllReduce"}
    assert sum(row["count"] for row in rows) == 4 * 30
    assert sum(row["bytes"] for row in rows) == 4 * 30 * 4000
    assert report(recording.folder, "rank")["rows"][2]["late_ns"] == pytest.approx(40e6, rel=0.2)
    assert f"rank 2 (process {ranks[2].pid} " in findings(recording.folder)["straggler"]


def test_4096_simulated_ranks(tmp_path):
    jitscope(tmp_path, 4096, 2171, "nccl", program=ROOT / "build/tests/tools/simulate_ranks")
    found = findings(*tmp_path.iterdir())
    assert found["hang"].startswith("Ranks 0-2170, 2172-4095 have waited for at least")
    assert "in AllReduce number 200 of NCCL's communicator 7" in found["hang"]
    assert "node2171) has not come, and is computing at loader.py:7" in found["hang"]


def test_a_stripped_nccl_gives_a_notice(lab):
    folder = lab.folder()
    strip = ["strip", "-g", "-o", folder / "libnccl.so.2", ROOT / "build/cuda13/libnccl.so.2"]
    subprocess.run(strip, check=True)
    code = "import sys; print(0, flush=True); sys.stdin.read()"
    env = on_driver(LD_PRELOAD=folder / "libnccl.so.2")
    job = lab.start([lab.python, "-c", code], env)
    jitscope("record", "-p", job.pid, "-d", "0.5s", "--no-export", "-o", capture := lab.folder())
    assert "nccl_not_read" in notice_kinds(capture)
