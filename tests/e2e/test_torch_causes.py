"""Why a PyTorch job is slow."""

import re

import pytest
from support.lines import line_of
from support.processes import freeze, jitscope, notice_kinds, report
from support.ranks import run_part
from support.stored import stored

pytestmark = [pytest.mark.torch, pytest.mark.alone]

DELAY_NS = 40e6


def line(tag, file="troubles"):
    return line_of(tag, f"pytorch/{file}.py")


def findings(folder):
    return {finding["kind"]: finding for finding in report(folder, "step")["findings"]}


def record_live(lab, name, *options):
    return lab.record_part(
        lab.job(f"pytorch.troubles.{name}"), "--no-export", *options, exact=False
    )


@stored("pytorch/troubles.py")
def record(lab, name, *options):
    return record_live(lab, name, *options)


@pytest.mark.stored
@pytest.mark.parametrize(
    ("job", "kind", "tag", "words"),
    [
        ("starved", "starved", "decode", "pt_data_worker"),
        ("downloading", "starved", "download", "num_workers"),
        ("decoding", "starved", "decode", "num_workers"),
        ("collecting", "garbage_collection", "collect", "gc.freeze"),
        ("saving", "checkpointing", "save", "async_save"),
        ("python_bound", "python_bound", "python", "torch.compile"),
    ],
)
def test_the_cause_is_named_with_its_line(lab, job, kind, tag, words):
    found = findings(record(lab, job)[0])
    assert list(found) == [kind]
    assert found[kind]["source"] == line(tag)
    assert words in found[kind]["evidence"] + found[kind]["next_step"]


@pytest.mark.stored
def test_python_in_a_window_does_not_stand_for_the_gaps(lab):
    folder, _ = record(lab, "early_python", "--overhead", "5%")
    assert report(folder, "step")["series"][0]["python_ns"] > 0.7e9
    assert "python_bound" not in findings(folder)


def test_each_compilation_has_its_time_and_its_guard(lab):
    folder, truth = record_live(lab, "recompiling")
    [row] = report(folder, "compile")["rows"]
    assert row["name"].endswith("scale") and row["caller"] == line("recompile")
    assert row["count"] == truth["compiles"]
    assert row["wall_ns"] == pytest.approx(truth["ns"], rel=0.1)
    reasons = {n: each["reason"] for n, each in enumerate(row["compilations"], 1) if each["reason"]}
    assert reasons and all(f"expected {n}, actual {n + 1}" in text for n, text in reasons.items())
    assert "mark_dynamic" in findings(folder)["recompiling"]["next_step"]
    assert "recompile_limit" not in notice_kinds(folder)


def test_a_torn_stack_does_not_end_a_compilation(lab):
    folder, compiles = lab.record_part(lab.job("pytorch.torn.compiling"), "--no-export")
    [row] = report(folder, "compile")["rows"]
    assert row["count"] == compiles == 3


def test_the_limit_on_recompilations_is_told_and_is_no_compilation(lab):
    job = lab.job("pytorch.troubles.past_the_limit")
    for some in (True, False):  # the second recording begins after it
        folder, compiles = lab.record_part(job, "--no-export", exact=False)
        assert (compiles > 0) == some and compiles < 10
        assert sum(row["count"] for row in report(folder, "compile")["rows"]) == compiles
        assert "recompile_limit" in notice_kinds(folder)


def test_a_graph_without_lines_says_so_and_keeps_its_model(lab):
    ops = report(record_live(lab, "traced")[0], "op")["rows"]
    products = [op for op in ops if op["name"] in ("aten::mm", "aten::addmm")]
    assert len(products) > 1 and all(op["inherited"] for op in products)
    own = sum(op["share"] for op in products if op["module"] == "OptimizedModule")
    assert own > 0.9 * sum(op["share"] for op in products)


def start_ranks(lab, *delays):
    store = lab.folder()
    ranks = [
        lab.launch(lab.job_command("pytorch.loops.rank", index, len(delays), store, delay))
        for index, delay in enumerate(delays)
    ]
    for rank in ranks:
        rank.read()
    return ranks, ",".join(str(rank.pid) for rank in ranks)


@stored("pytorch/loops.py")
def record_ranks(lab, job, *delays):
    """Each of `delays` has one rank's arguments. The truth is the ranks' pids."""
    store = lab.folder()
    words = {"rank": lambda n: (n, len(delays), store), "bucketed": lambda n: (n, store)}[job]
    ranks = [
        lab.launch(lab.job_command(f"pytorch.loops.{job}", *words(index), *own))
        for index, own in enumerate(delays)
    ]
    for rank in ranks:
        rank.read()
    recording = lab.record("-p", ",".join(str(rank.pid) for rank in ranks), "--no-export")
    run_part(ranks)
    recording.stop()
    return recording.folder, [rank.pid for rank in ranks]


def test_the_late_rank_and_the_one_that_never_comes(lab):
    ranks, pids = start_ranks(lab, 0, DELAY_NS / 1e9)
    recording = lab.record("-p", pids, "--no-export")
    run_part(ranks)
    recording.stop()
    found = findings(recording.folder)
    evidence = found["straggler"]["evidence"]
    assert f"rank 1 (process {ranks[1].pid} " in evidence and line("dawdle", "loops") in evidence
    waiting = {each["rank"]: each for each in report(recording.folder, "step")["series"]}[0]
    assert waiting["collective_ns"] / waiting["count"] == pytest.approx(DELAY_NS, rel=0.25)
    assert found["straggler"]["cost_ns"] == pytest.approx(60 * DELAY_NS, rel=0.2)
    assert "starved" not in found

    recording = lab.record("-p", pids, "-d", "2s", "--no-export")
    ranks[0].release()
    recording.wait()
    evidence = findings(recording.folder)["hang"]["evidence"]
    # The second name is the flight recorder's, which older releases have off.
    name = r"gloo:(allreduce|all_reduce number \d+ of the group default_pg)"
    assert re.search(f"in {name}, at {line('reduce', 'loops')}", evidence)
    assert f"Rank 1 (process {ranks[1].pid} " in evidence and "has not come" in evidence

    freeze(ranks[1].process)
    jitscope("record", "-p", pids, "-d", "2s", "--no-export", "-o", folder := lab.folder())
    evidence = findings(folder)["hang"]["evidence"]
    assert evidence.startswith("Rank 0 ") and "has not come, and is stopped" in evidence


def test_a_hang_that_follows_is_no_part_of_the_lateness(lab):
    ranks, pids = start_ranks(lab, 0, DELAY_NS / 1e9)
    recording = lab.record("-p", pids, "-d", "9s", "--no-export")
    run_part(ranks)
    ranks[0].release()
    recording.wait()
    found = findings(recording.folder)
    assert "hang" in found and line("dawdle", "loops") in found["straggler"]["evidence"]
    assert found["straggler"]["cost_ns"] == pytest.approx(60 * DELAY_NS, rel=0.25)


@pytest.mark.stored
def test_a_subgroups_collectives_are_kept_apart(lab):
    folder, pids = record_ranks(lab, "rank", [0], [0], [DELAY_NS / 1e9])
    found = findings(folder)["straggler"]
    assert f"rank 2 (process {pids[2]} " in found["evidence"]
    assert found["cost_ns"] == pytest.approx(60 * DELAY_NS, rel=0.25)


@pytest.mark.stored
@pytest.mark.parametrize(
    ("prompt", "late"),
    [((0, 0.05), (0.04, 0.05)), ((0, 0.002), (0, 0.002 + 0.04 / 6))],
    ids=["each bucket ends before the next begins", "buckets queue behind a slow backward pass"],
)
def test_a_delay_counts_once_however_many_buckets_show_it(lab, prompt, late):
    row = report(record_ranks(lab, "bucketed", prompt, late)[0], "rank")["rows"][1]
    assert row["matched"] == 12 and row["late_ns"] == pytest.approx(DELAY_NS, rel=0.2)


@pytest.mark.stored
def test_ranks_that_keep_pace_have_no_straggler(lab):
    folder, _ = record_ranks(lab, "rank", [0.02], [0.02])
    assert "straggler" not in findings(folder)
    assert [row["rank"] for row in report(folder, "rank")["rows"]] == [0, 1]
