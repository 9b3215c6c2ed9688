"""`import`, on traces in the shapes that real accelerators give. Each is built to a known truth."""

import gzip
import json
import os
import shutil

import pytest
from support import traces
from support.processes import JITSCOPE, jitscope, notice_kinds, report, rows
from support.traces import kineto_events, write_kineto, write_tpu
from support.xspace import as_dicts
from xprof.convert import raw_to_tool_data

pytestmark = pytest.mark.stored

STEPS = 200
NOBODY = 65534


@pytest.fixture(scope="module")
def torch_trace(tmp_path_factory):
    return write_kineto(tmp_path_factory.mktemp("trace") / "a.json", kineto_events(STEPS))


@pytest.fixture(scope="module")
def tpu_trace(tmp_path_factory):
    return write_tpu(tmp_path_factory.mktemp("trace") / "a.xplane.pb", STEPS)


def gpu_us(path, view):
    totals = {}
    for row in report(path, view)["rows"]:
        if row["gpu_ns"]:
            totals[row["name"]] = totals.get(row["name"], 0) + row["gpu_ns"] / 1000
    return totals


def test_kernels_keep_their_op_scope_line_and_shapes(torch_trace):
    forward, backward = (STEPS * us for us in (traces.FORWARD_US, traces.BACKWARD_US))
    assert gpu_us(torch_trace, "op") == {
        "aten::addmm": traces.LAYERS * forward,
        "aten::mm": traces.LAYERS * backward,
        "c10d::allreduce_": STEPS * traces.REDUCE_US,
        "cudaGraphLaunch": STEPS * 2 * traces.GRAPH_US,
    }
    ops, layer = rows(torch_trace, "op"), rows(torch_trace, "scope")["Net_0/Linear_2"]
    assert ops["aten::addmm"]["operand_shapes"] == ["f32[64]", "f32[32,128]", "f32[128,64]"]
    assert ops["aten::mm"]["operand_shapes"] is None
    assert ops["aten::addmm"]["count"] == ops["cudaGraphLaunch"]["count"] == STEPS
    assert (layer["gpu_ns"], layer["class"]) == (1000 * (forward + backward), "Linear")
    assert (layer["self_ns"], layer["backward_ns"]) == (1000 * forward, 1000 * backward)
    assert gpu_us(torch_trace, "source")["model.py:12"] == traces.LAYERS * (forward + backward)


@pytest.mark.parametrize("stacks", [True, False])
def test_an_op_that_only_queues_work_is_dispatch(tmp_path, stacks):
    path = write_kineto(tmp_path / "a.json", kineto_events(STEPS, stacks))
    document = report(path, "idle")
    [driver] = document["account"]
    computing = traces.LAYERS * (traces.FORWARD_US + traces.BACKWARD_US) + 2 * traces.GRAPH_US
    busy = (computing + traces.REDUCE_US) / traces.STEP_US
    assert driver["execution_ns"] / driver["wall_ns"] == pytest.approx(busy, abs=0.02)

    causes = {}
    for row in document["rows"]:
        causes[row["cause"]] = causes.get(row["cause"], 0) + row["wall_ns"] / 1000 / STEPS
    assert sum(causes.values()) == pytest.approx(traces.STEP_US - computing, rel=0.01)
    assert causes["collective"] == traces.REDUCE_US
    between_layers = (traces.LAYERS - 1) * (400 - traces.FORWARD_US - traces.BACKWARD_US)
    assert causes["dispatch"] >= between_layers
    assert ("input" in causes) == stacks
    assert not causes.keys() & {"unknown", "queued"}


def test_what_a_trace_lacks_is_null_with_one_notice(tmp_path):
    path = write_kineto(tmp_path / "a.json", kineto_events(5, stacks=False))
    [notice] = report(path, "op")["notices"]
    assert "with_stack=True" in notice
    assert "record_shapes" not in notice
    assert {row["cpu_ns"] for row in report(path, "thread")["rows"]} == {None}
    assert rows(path, "annotation")["ProfilerStep"]["cpu_ns"] is None


def test_a_tpus_ops_are_those_of_xprof(tpu_trace):
    data, _ = raw_to_tool_data.xspace_to_tool_data([str(tpu_trace)], "hlo_stats", {})
    theirs = {row["hlo_op_name"]: row for row in as_dicts(json.loads(data))}
    ours = {name: row for name, row in rows(tpu_trace, "op").items() if row["gpu_ns"]}
    assert ours.keys() == theirs.keys() - {"IDLE"}
    for name, row in ours.items():
        assert row["gpu_ns"] / 1000 == pytest.approx(theirs[name]["total_self_time"], rel=0.01)
        assert row["count"] == row["gpu_count"] == theirs[name]["occurrences"]

    fusion = ours["fusion.1"]
    assert (fusion["shape"], fusion["operand_shapes"]) == ("bf16[8,128]", ["bf16[8,128]", "f32[]"])
    assert (fusion["flops"], fusion["flops_per_second"]) == (2 * 10**9, 10**12)
    assert (fusion["scopes"], fusion["sources"]) == (["jit(train)/mlp"], ["model.py:4"])


def test_a_tpus_steps_are_by_its_own_clock_and_it_sets_the_pace(tpu_trace):
    document = report(tpu_trace, "step")
    [series] = document["series"]
    assert series["count"] == STEPS - 1
    assert series["median_ns"] == pytest.approx(traces.TPU_STEP / 1000, rel=0.001)
    assert rows(tpu_trace, "module")["jit_train"]["max_ns"] < 1.001 * traces.TPU_STEP / 1000
    [finding] = document["findings"]
    assert (finding["kind"], "transfers" in finding["next_step"]) == ("gpu_bound", True)
    module = rows(tpu_trace, "module")["jit_train"]
    assert (module["count"], module["executions"]) == (STEPS, 2 * STEPS)
    assert "2 × TPU v6 Lite" in jitscope("report", tpu_trace).stdout


def test_the_capture_is_an_ordinary_one_and_needs_no_root(lab, torch_trace):
    home = lab.public_folder()
    os.chown(home, NOBODY, NOBODY)
    program, source = shutil.copy(JITSCOPE, home), shutil.copy(torch_trace, home)
    as_nobody = {"program": program, "user": NOBODY, "group": NOBODY}
    summary = jitscope("import", source, "-o", home / "out", **as_nobody).stdout
    assert f"{STEPS} steps annotated as ProfilerStep: mean 3.00 ms" in summary
    jitscope("export", home / "out", "--format", "pprof,flamegraph", **as_nobody)
    assert jitscope("report", source, **as_nobody).stdout in summary
    assert "Linear_2" in (home / "out/report.html").read_text()
    [(count, ns)] = lab.perfetto(home / "out").query(
        "select count(*), sum(dur) from slice where name like 'ncclDevKernel%'"
    )
    assert (count, ns) == (STEPS, STEPS * traces.REDUCE_US * 1000)
    assert (
        "already holds a capture" in jitscope("import", source, "-o", home / "out", status=1).stderr
    )


@pytest.mark.parametrize("steps", [3, 50])
def test_diff_takes_two_traces(tmp_path, steps):
    before = write_kineto(tmp_path / "before.json", kineto_events(steps))
    after = write_kineto(tmp_path / "after.json", kineto_events(steps, forward_us=180))
    changed = jitscope("diff", before, after, "--fail-above", 5).stdout
    assert "aten::addmm" in changed
    assert "aten::addmm" not in jitscope("diff", before, before).stdout


def test_the_latest_trace_of_each_rank_in_a_folder_merges(tmp_path):
    for rank, time, steps in (0, 1, 9), (0, 2, 5), (1, 2, 5):
        name = f"node_{rank}.{time * 10**18}.pt.trace.json"
        write_kineto(tmp_path / name, kineto_events(steps), rank)
    (tmp_path / "config.json").write_text("{}")
    said = jitscope("import", tmp_path, "-o", tmp_path / "out").stderr
    assert "only the latest" in said
    ranks = report(tmp_path / "out", "rank")["rows"]
    assert [(row["rank"], row["count"]) for row in ranks] == [(0, 5), (1, 5)]
    assert len({row["pid"] for row in ranks}) == 2
    assert gpu_us(tmp_path / "out", "op")["c10d::allreduce_"] == 2 * 5 * traces.REDUCE_US

    twice = jitscope("import", *tmp_path.glob("node_0.*"), "-o", tmp_path / "twice", status=1)
    assert "of the same rank" in twice.stderr
    assert not (tmp_path / "twice").exists()


def sort_keys(text):
    return json.dumps(json.loads(text), indent="\t", sort_keys=True).encode()


def reverse_events(text):
    document = json.loads(text)
    return json.dumps(document | {"traceEvents": document["traceEvents"][::-1]}).encode()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
        lambda text: json.dumps(json.loads(text), separators=",:").encode() + b"\n",
        lambda text: (
            text.replace(".125,", "125e-3,")
            .replace("a", r"\u0061")
            .encode()
            .replace(rb"f\u0061lse", b"false")
        ),
        sort_keys,
        reverse_events,
    ],
)
def test_a_file_that_was_saved_again_gives_the_same(tmp_path, save):
    clean = write_kineto(tmp_path / "a.json", kineto_events(30))
    (saved := tmp_path / "saved").write_bytes(save(clean.read_text()))
    for view in "op", "idle", "step":
        assert report(saved, view) == report(clean, view)


def test_a_gzipped_xspace_gives_the_same(tpu_trace, tmp_path):
    session = tmp_path / "plugins/profile/2026_01_01_00_00_00"
    session.mkdir(parents=True)
    (session / "a.xplane.pb.gz").write_bytes(gzip.compress(tpu_trace.read_bytes()))
    (session / "a.trace.json.gz").write_bytes(gzip.compress(b'{"traceEvents": []}'))
    assert report(tmp_path, "op") == report(tpu_trace, "op")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_cut_short_gives_its_start(torch_trace, tmp_path, pack):
    whole = pack(torch_trace.read_bytes())
    (cut := tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    document = report(cut, "step")
    assert document["series"][0]["count"] == pytest.approx(STEPS / 2, abs=8)
    assert not document["quality"]["complete"]
    assert "cut is cut short" in document["notices"][0]
    assert "cannot judge" in jitscope("diff", cut, cut, "--fail-above", 5, status=1).stderr


def test_damage_loses_only_the_events_that_it_hits(torch_trace, tmp_path):
    text = bytearray(torch_trace.read_bytes())
    for at in len(text) // 3, len(text) // 2:
        text[at : at + 512] = bytes(512)
    (damaged := tmp_path / "damaged").write_bytes(text)
    assert "trace_damaged" in notice_kinds(damaged)
    total = sum(gpu_us(torch_trace, "kernel").values())
    assert total - 1000 < sum(gpu_us(damaged, "kernel").values()) <= total


def test_an_xspace_that_is_cut_short_gives_its_whole_planes(tpu_trace, tmp_path):
    whole = tpu_trace.read_bytes()
    (cut := tmp_path / "cut").write_bytes(whole[: len(whole) * 2 // 3])
    assert "trace_damaged" in notice_kinds(cut)
    assert gpu_us(cut, "op")["fusion.1"] == gpu_us(tpu_trace, "op")["fusion.1"] / 2


def test_a_time_that_cannot_be_is_left_out_and_counted(tmp_path):
    events = list(kineto_events(5))
    kernel = next(event for event in events if event["cat"] == "kernel")
    path = write_kineto(tmp_path / "a.json", [*events, kernel | {"ts": 0}, kernel | {"ts": 9e15}])
    document = report(path, "op")
    assert document["duration_ns"] == pytest.approx(5 * traces.STEP_US * 1000, abs=10)
    assert document["notice_details"][0] == document["notice_details"][0] | {"count": 2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"hidden_size": 768}', "it has no traceEvents"),
        (b'{"traceEvents": []}', "has no events"),
        (json.dumps([{"ph": "X", "name": "a", "ts": 1}] * 2).encode(), "not torch.profiler's"),
        (b'{"traceEvents": [{"ph"', "before its first whole event"),
        (b"PK\3\4" + bytes(50), "zip archive"),
        (gzip.compress(bytes(257) + b"ustar" + bytes(250)), "tar archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"JITSCOPE\1\0\0\0", "a jitscope capture already"),
        (b"step,loss\n1,2\n", "no trace that jitscope knows"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, content, cause):
    (path := tmp_path / "input").write_bytes(content)
    assert cause in jitscope("import", path, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()
    if "archive" in cause:
        assert cause in jitscope("report", path, status=1).stderr


def test_a_folder_with_no_trace_and_a_full_disk_are_named(
    tmp_path_factory, small_disk, torch_trace
):
    empty = tmp_path_factory.mktemp("empty")
    assert "holds no trace" in jitscope("import", empty, "-o", empty / "out", status=1).stderr
    assert "No space left" in jitscope("import", torch_trace, "-o", small_disk, status=1).stderr
    assert list(small_disk.iterdir()) == []


def test_jax_profilers_stop_is_left_out_and_an_op_may_outlast_its_launch(tmp_path):
    def call(second):
        op = {"hlo_op": "while", "hlo_module": "jit_f", "run_id": second, "_p": second}
        begin = second * 10**12
        yield "PjitFunction(f)", begin, 10**9, {}
        yield "CommonPjRtLoadedExecutable::ExecuteHelper", begin + 10**6, 10**8, {}
        yield "while", begin + 10**7, 10**7, op
        yield "end: while", begin + 11 * 10**11, 0, {"_c": second}

    stop = "$profiler.py:9 stop_trace", 4 * 10**12, 5 * 10**12, {}
    write_host(
        tmp_path / "a.xplane.pb", [("$a.py:1 main", 0, 9 * 10**12, {}), *call(1), *call(2), stop]
    )
    document = report(tmp_path, "module")
    assert document["duration_ns"] == 4 * 10**9
    assert [(row["count"], row["executions"]) for row in document["rows"]] == [(2, 2)]


def write_host(path, events):
    plane = traces.Plane(0, "/host:CPU")
    plane.line(1, "python", events)
    with open(path, "wb") as file:
        plane.write(file)
    return path


def test_the_users_names_are_not_taken_for_jaxs(tmp_path):
    names = ["data::load", "Data::Load", "batched_forward", "Allocate cache"]
    events = [("$a.py:1 main", 0, 9 * 10**12, {})]
    for second, name in enumerate([*names, "PjRtCpuClient::BufferFromHostBuffer"]):
        events.append((name, second * 10**12, 10**11, {}))
    events.append(("$util.py:3 tokenize", 6 * 10**12, 10**12, {}))
    events.append(("$api.py:9 device_get", 7 * 10**12, 10**12, {}))
    events.append(("$util.py:7 safe_map", 7 * 10**12 + 1000, 9 * 10**11, {}))
    path = write_host(tmp_path / "a.xplane.pb", events)
    assert set(rows(path, "annotation")) == set(names)
    assert set(rows(path, "source")) >= {"util.py:3"}
    assert "util.py:7" not in rows(path, "source")


@pytest.mark.parametrize("category", ["cpu_op", "user_annotation"])
def test_a_compile_has_its_own_length(tmp_path, category):
    events = [
        traces.span("cpu_op", "aten::mm", traces.MAIN, 10, 1000),
        traces.span(category, "_compile.compile_inner (dynamo_timed)", traces.MAIN, 2000, 10**6),
        traces.span("user_annotation", "gc_data: compile_id=0/1", traces.MAIN, 3000, 10),
    ]
    path = write_kineto(tmp_path / "a.json", events)
    assert [row["wall_ns"] for row in report(path, "compile")["rows"]] == [10**9]
    assert report(path, "annotation")["rows"] == []


def test_traces_made_with_other_options_are_compared_only_by_their_steps(tmp_path):
    paths = [write_kineto(tmp_path / f"{s}.json", kineto_events(20, stacks=s)) for s in (0, 1)]
    document = json.loads(jitscope("diff", *paths, "--json").stdout)
    assert {row["kind"] for row in document["rows"]} == {"step", "module"}
    assert "traces_differ" in [notice["kind"] for notice in document["notice_details"]]


def test_a_collective_has_its_bytes_and_the_time_that_nothing_hides(torch_trace):
    [row] = report(torch_trace, "collective")["rows"]
    assert (row["name"], row["group"], row["ranks"]) == ("AllReduce", "0", 2)
    assert (row["count"], row["bytes"], row["source"]) == (STEPS, STEPS * 10**6, "train.py:40")
    assert row["wall_ns"] == row["exposed_ns"] == STEPS * traces.REDUCE_US * 1000
    assert row["bytes_per_second"] == 10**12 / traces.REDUCE_US


def test_the_rank_with_the_shortest_kernels_is_the_late_one(tmp_path):
    for rank in 0, 1:
        write_kineto(tmp_path / f"{rank}.json", kineto_events(STEPS, late_us=390 * rank), rank)
    for captures in [tmp_path], sorted(tmp_path.iterdir()):
        document = json.loads(jitscope("report", *captures, "--by", "rank", "--json").stdout)
        assert [(r["matched"], r["late_ns"]) for r in document["rows"]] == [
            (STEPS, 0),
            (STEPS, 390_000),
        ]


def test_work_that_is_launched_and_does_not_start_is_not_the_hosts_fault(tmp_path):
    def events():
        for step in range(STEPS):
            at, ids = 3000 * step, {"correlation": step + 1}
            yield traces.span("user_annotation", f"ProfilerStep#{step}", traces.MAIN, at, 2999)
            yield traces.span("cpu_op", "aten::mm", traces.MAIN, at + 1, 20)
            yield traces.span("cuda_runtime", "cudaLaunchKernel", traces.MAIN, at + 5, 5, ids)
            yield traces.span("kernel", "gemm", 7, at + 2900, 90, ids | {"device": 0, "stream": 7})

    [finding] = report(write_kineto(tmp_path / "a.json", events()), "step")["findings"]
    assert finding["kind"] == "gpu_idle" and "queued and does not start" in finding["evidence"]
