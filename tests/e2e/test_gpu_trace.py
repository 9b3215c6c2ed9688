"""What a --gpu recording holds, with JAX's real CUDA plugin over the stand-in driver."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support.gpu import DURATIONS, NO_GRAPHS, PRODUCT, on_driver, on_rig
from support.lines import line_of
from support.processes import ROOT, counts, jitscope, notices, notices_of_the_job, report, rows
from support.xspace import XSpace, as_dicts

pytestmark = pytest.mark.rig

STEPS = 30
EXPECTED = {f"jit(model)/{scope}": STEPS * ns for scope, ns in DURATIONS.items()}
FLOPS = 2 * 256**3


def scope_times(folder):
    return {name: row["gpu_ns"] for name, row in rows(folder, "scope").items() if row["gpu_ns"]}


def only(found, names):
    return {name: found.get(name) for name in names}


@pytest.fixture(scope="module", params=["graphs", "no graphs"])
def run(module_lab, request):
    """jitscope attaches after the graph was built, and buffers come out of order."""
    flags = NO_GRAPHS if request.param == "no graphs" else ""
    job = module_lab.gpu_job("gpu.steps", STEPS, env=on_rig(flags, STANDIN_BUFFER_RECORDS=7))
    folder, _ = module_lab.record_part(job, "--gpu")
    return SimpleNamespace(
        folder=folder,
        has_graphs=not flags,
        xspace=XSpace(folder),
        perfetto=module_lab.perfetto(folder),
    )


def test_gpu_time_is_in_every_view(run):
    assert only(scope_times(run.folder), EXPECTED) == EXPECTED
    module = rows(run.folder, "module")["jit_model"]
    assert only(module, ["count", "executions", "gpu_ns"]) == {
        "count": STEPS,
        "executions": STEPS,
        "gpu_ns": sum(EXPECTED.values()),
    }
    assert rows(run.folder, "source")[line_of("wave", "gpu.py")]["gpu_ns"] == STEPS * 200_000
    steps = report(run.folder, "step")
    times = [step["gpu_ns"] for step in steps["rows"]]
    assert times[:-1] == [sum(DURATIONS.values())] * (STEPS - 1)
    # An end that a busy machine showed late may be that of work that CUPTI did not see.
    is_late = any("ms late" in notice for notice in steps["notices"])
    assert times[-1] == times[0] or (is_late and times[-1] is None)

    kernels = rows(run.folder, "kernel")
    assert only(kernels[PRODUCT], ["count", "module"]) == {"count": STEPS, "module": "jit_model"}
    [twins] = [row for row in kernels.values() if row.get("shared")]
    assert (twins["count"], len(twins["ops"])) == (2 * STEPS, 2)
    assert set(counts(run.folder, "annotation")) == {"train", "load batch"}
    # The other one is true whenever another test has kept XLA's threads from a CPU.
    given = notices_of_the_job(report(run.folder, "op"))
    [notice] = [n for n in given if "waited for a CPU" not in n]
    assert "CUPTI's own cost is outside --overhead" in notice


def test_a_librarys_op_has_its_shapes_and_rates(run):
    product = report(run.folder, "op")["rows"][0]
    assert only(product, ["count", "shape", "operand_shapes", "flops", "bytes_accessed"]) == {
        "count": STEPS,
        "shape": "f32[256,256]",
        "operand_shapes": ["f32[256,256]"] * 2,
        "flops": FLOPS,
        "bytes_accessed": 3 * 4 * 256**2,
    }
    assert product["flops_per_second"] == pytest.approx(FLOPS / 300e-6)
    assert product["bytes_per_second"] == pytest.approx(3 * 4 * 256**2 / 300e-6)
    assert product["gpu_share"] == pytest.approx(300 / 670, abs=0.001)


def test_perfetto_leads_from_the_annotation_to_the_kernel(run):
    chains = run.perfetto.query("""
        select step.name, call.name like 'cuGraphLaunch%', kernel.ts > call.ts, count(*)
        from flow join slice call on slice_out = call.id join slice kernel on slice_in = kernel.id
        join ancestor_slice(call.id) step on step.depth = 0
        where call.name like 'cu%' group by 1, 2, 3""")
    assert chains == [("train", run.has_graphs, 1, STEPS * (1 if run.has_graphs else 5))]
    assert run.perfetto.query("""
        select distinct track.name from slice join track on track_id = track.id
        where slice.name = 'project'""") == [("GPU 0 Framework Name Scope",)]


def test_xprof_fills_its_kernel_stats_scopes_and_steps(run):
    kernels = as_dicts(run.xspace.tool("kernel_stats"))
    [product] = [row for row in kernels if "cutlass" in row["kernel_name"]]
    assert (product["occurrences"], product["registers_per_thread"]) == (STEPS, 32)
    assert product["total_duration_us"] == pytest.approx(STEPS * 300)

    drawn = run.xspace.tool("trace_viewer")["traceEvents"]
    lines = {
        (e["pid"], e["tid"]): e["args"]["name"] for e in drawn if e.get("name") == "thread_name"
    }
    found = {(lines.get((e.get("pid"), e.get("tid")), ""), e.get("name")) for e in drawn}
    assert {"encoder", "wave"} <= {name for line, name in found if "Name Scope" in line}
    assert any(line == "Steps" and "train" in name for line, name in found)

    def walk(node):
        return [node, *(inner for child in node.get("children", []) for inner in walk(child))]

    nodes = walk(run.xspace.tool("op_profile")["byProgram"])
    [dot] = [node for node in nodes if node.get("xla", {}).get("provenance", "").count("project")]
    assert dot["metrics"]["rawFlops"] == STEPS * FLOPS
    assert run.xspace.crossings() == []


@pytest.mark.parametrize("flags", ["", NO_GRAPHS])
def test_ops_need_no_probes(lab, flags):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig(flags))
    for options in (["--overhead", "0.1%"], ["--helper-only"]):
        folder, _ = lab.record_part(job, "--gpu", "--no-export", *options, exact=False)
        assert only(scope_times(folder), EXPECTED) == EXPECTED


def test_graphs_that_are_kept_have_the_ops_that_can_be_known_and_a_notice(lab):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig())
    folder, _ = lab.record_part(job, "--gpu", "--keep-graphs")
    assert scope_times(folder) == {
        "jit(model)": sum(EXPECTED.values()),
        "jit(model)/wave": STEPS * 200_000,
        "jit(model)/total": STEPS * 70_000,
        "jit(model)/(scope unknown)": STEPS * 400_000,
    }
    assert "59.7% of the GPU's time has a module but no op" in notices(folder)


def test_wrong_correlations_in_a_second_session_are_detected(lab):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig(STANDIN_WRONG_CORRELATIONS=1))
    for session in range(3):
        folder, _ = lab.record_part(job, "--gpu", "--no-export")
        assert only(scope_times(folder), EXPECTED) == EXPECTED
        assert ("did not tie" in notices(folder)) == (session > 0)


@pytest.mark.parametrize(("every", "early_us", "untied"), [(10, 800, 0), (100, 20_000, 1)])
def test_a_kernel_that_seems_to_precede_its_launch_unties_no_other(lab, every, early_us, untied):
    env = on_rig(STANDIN_KERNELS="", STANDIN_EARLY_EVERY=every, STANDIN_EARLY_US=early_us)
    folder, _ = lab.record_part(lab.gpu_job("gpu.steps", STEPS, env=env), "--gpu")
    kernels = [
        e for e in XSpace(folder).plane_events("/device:GPU:0") if "kernel_details" in e.stats
    ]
    assert len(kernels) == STEPS * len(DURATIONS)
    assert sum("correlation_id" not in kernel.stats for kernel in kernels) == untied


@pytest.mark.parametrize("flags", ["", NO_GRAPHS])
def test_with_an_nvtx_tool_only_the_probes_give_ops_and_a_notice_says_so(lab, flags):
    env = on_rig(flags, NVTX_INJECTION64_PATH=ROOT / "build/cuda13/libcupti.so.13")
    job = lab.gpu_job("gpu.steps", STEPS, env=env)
    folder, _ = lab.record_part(job, "--gpu", "--no-export", "--helper-only", exact=False)
    assert scope_times(folder) == {"GPU work outside ops": sum(EXPECTED.values())}
    assert "NVTX_INJECTION64_PATH" in notices(folder)
    folder, _ = lab.record_part(job, "--gpu", "--no-export")
    assert only(scope_times(folder), EXPECTED) == EXPECTED


def test_a_freed_module_takes_nothing_from_the_others(lab):
    folder, _ = lab.record_part(lab.gpu_job("gpu.frees_a_module", STEPS, env=on_rig()), "--gpu")
    assert only(scope_times(folder), EXPECTED) == EXPECTED


def test_ops_outside_jit_have_the_line_that_called_them(lab):
    folder, _ = lab.record_part(lab.gpu_job("gpu.eager", 10, env=on_rig()), "--gpu")
    lines = {name: row["gpu_count"] for name, row in rows(folder, "source").items()}
    assert [lines[line_of(tag, "gpu.py")] for tag in ("once", "twice")] == [10, 20]


def test_a_command_needs_no_ptrace_and_its_compilers_bring_no_notice(lab):
    folder = lab.folder()
    command = lab.gpu_command("gpu.from_the_start", STEPS)
    without = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"]
    jitscope("record", "--gpu", "--exact", "-o", folder, "--", *without, *command, env=on_rig())
    assert only(scope_times(folder), EXPECTED) == EXPECTED
    assert not list(folder.glob("*.so"))
    assert all(row["runnable_ns"] <= row["wall_ns"] for row in report(folder, "thread")["rows"])
    # All but the first are true of a busy machine.
    expected = ("CUPTI's own cost", "were lost", "ms late", "before being probed")
    given = notices_of_the_job(report(folder, "op"))
    assert [n for n in given if not any(e in n for e in expected)] == []


def test_namesakes_on_two_devices_are_told_apart(lab):
    job = lab.gpu_job("gpu.namesakes", env=on_rig(STANDIN_DEVICES=2))
    folder, _ = lab.record_part(job, "--gpu")
    products = {
        row["flops"]: row["devices"] for row in report(folder, "op")["rows"] if row.get("flops")
    }
    assert products == {
        2 * 128**3: [{"device": 0, "gpu_ns": 300_000}],
        2 * 512**3: [{"device": 1, "gpu_ns": 900_000}],
    }
    for view in ("module", "scope", "source", "op", "kernel"):
        split = "1:100%" if view == "op" else "0:25% 1:75%"
        assert split in jitscope("report", folder, "--by", view).stdout
        assert report(folder, view)["rows"][0]["devices"]
    planes = [XSpace(folder).plane_events(f"/device:GPU:{n}") for n in (0, 1)]
    assert [len(events) for events in planes] == [5, 15]


@pytest.mark.parametrize("cuda", [12, 13])
def test_copies_memsets_and_ranges(lab, cuda):
    folder, _ = lab.record_part(lab.job("cuda_calls.variety", env=on_driver(cuda)), "--gpu")
    kernels = rows(folder, "kernel")
    assert {row["direction"]: row["bytes"] for row in kernels.values() if row["bytes"]} == {
        "peer_to_peer": 2000,
        "host_to_device": 3000,
        "device_to_host": 4000,
    }
    assert [kernels[f"kernel_{n}"]["gpu_ns"] for n in range(4)] == [20_000] * 4
    assert counts(folder, "annotation") == {"library range": 1, "injected range": 1}
    assert "that no op was seen to queue" in notices(folder)

    by_name = {e.name: e.stats for e in XSpace(folder).plane_events("/device:GPU:0")}
    assert "size:2000" in by_name["MemcpyP2P"]["memcpy_details"]
    assert "num_bytes:1000" in by_name["Memset"]["memset_details"]


def test_processes_that_each_see_one_gpu_are_told_apart(lab):
    jobs = [lab.job("cuda_calls.watched", env=on_driver(CUDA_VISIBLE_DEVICES=n)) for n in (0, 1)]
    recording = lab.record("--gpu", "--exact", "-p", ",".join(str(job.pid) for job in jobs))
    for job in jobs:
        job.proceed()
    recording.stop()
    planes = [XSpace(recording.folder).plane_events(f"/device:GPU:{n}") for n in (0, 1)]
    assert [len(events) for events in planes] == [4, 4]
    assert len({e.stats["correlation_id"] for events in planes for e in events}) == 8


def test_a_job_in_namespaces_of_its_own(lab):
    """It has other thread ids, another clock, and no file that jitscope could put the helper in."""
    hide = 'mount -t tmpfs -o ro none /dev/shm && exec "$@"'
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "--time", "--boottime", "9000"]
    command = [*inside, "sh", "-c", hide, "sh", *lab.gpu_command("gpu.steps", STEPS)]
    job = lab.start(command, on_rig())
    [pid] = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    recording = lab.record("--gpu", "--exact", "-p", pid)
    job.proceed()
    recording.stop()
    assert only(scope_times(recording.folder), EXPECTED) == EXPECTED
    assert report(recording.folder, "idle")["rows"][0]["cause"] == "input"


def test_launches_and_ops_are_seen_without_the_helper(lab):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig(NO_GRAPHS))
    folder, _ = lab.record_part(job)
    found = lab.perfetto(folder).span_counts()
    spans = ["PJRT_LoadedExecutable_Execute", "jit_model", "loop_add_fusion"]
    assert only(found, spans) == dict.fromkeys(spans, STEPS)
    assert sum(n for name, n in found.items() if name.startswith("cuLaunchKernel")) == 5 * STEPS
    assert counts(folder, "module") == {"jit_model": STEPS}
    assert "--gpu adds the kernels" in notices(folder)
    assert report(folder, "op")["quality"]["truncated_spans"] == 0
    assert "memfd:" not in Path(f"/proc/{job.pid}/maps").read_text()


@pytest.mark.parametrize("fault", ["STANDIN_DROP_EVERY", "STANDIN_SPOIL_EVERY"])
def test_dropped_records_and_impossible_times_are_counted(lab, fault):
    job = lab.gpu_job("gpu.steps", STEPS, env=on_rig(**{fault: 10}))
    folder, _ = lab.record_part(job, "--gpu")
    steps = report(folder, "step")
    assert only(steps["quality"], ["gpu_records", "lost_gpu_records"]) == {
        "gpu_records": 135,
        "lost_gpu_records": 15,
    }
    assert "15 GPU records were dropped" in notices(folder)
    assert {step["gpu_ns"] for step in steps["rows"]} == {None}
