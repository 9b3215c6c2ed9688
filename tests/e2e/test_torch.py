"""PyTorch's ops, modules and lines, against torch.profiler and against models of known shape."""

import collections

import pytest
from support.lines import line_of
from support.processes import notice_kinds, report, rows

pytestmark = [pytest.mark.torch, pytest.mark.alone]


def line(tag):
    return line_of(tag, "pytorch/models.py")


Training = collections.namedtuple(
    "Training", "kind folder modules done profiled shares shaped wide"
)


@pytest.fixture(scope="module", params=["transformer", "compiled", "convolutional"])
def training(module_lab, request):
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(module_lab.folder())}
    job = module_lab.job("pytorch.models.train", request.param, env=cache)
    folder, done = module_lab.record_part(job, "--no-export", exact=False)
    job.proceed()
    profiled, _ = module_lab.record_part(job, "--no-export", "-F", "997", exact=False)
    shares = job.proceed()
    shaped = wide = None
    if request.param != "convolutional":
        job.proceed()
        shaped, _ = module_lab.record_part(job, "--no-export", "-F", "997", exact=False)
        wide = job.proceed()
    job.kill()
    return Training(request.param, folder, job.greeting, done, profiled, shares, shaped, wide)


def record_with_timed_kernels(lab):
    """By default torch.profiler lumps generated kernels with the code that runs between them."""
    env = {"TORCHINDUCTOR_CACHE_DIR": str(lab.folder())}
    env["TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE"] = "1"
    job = lab.job("pytorch.models.train", "compiled", env=env)
    job.proceed()
    job.proceed()
    folder, _ = lab.record_part(job, "--no-export", "-F", "997", exact=False)
    return folder, job.proceed()


def test_op_shares_are_those_of_torch_profiler(training, lab):
    folder, shares = training.profiled, training.shares
    if training.kind == "compiled":
        folder, shares = record_with_timed_kernels(lab)
    times = collections.Counter()
    for op in report(folder, "op")["rows"]:
        if op["name"].startswith("aten::") and op["module"] != "DataLoader":  # which it cannot see
            times[op["name"]] += op["cpu_ns"]
        elif op["name"].startswith("cpp_fused"):
            times["generated kernels"] += op["cpu_ns"]
    errors = {
        name: abs(times[name] / times.total() - shares.get(name, 0)) for name in {*times, *shares}
    }
    assert max(errors.values()) < 0.05, sorted(errors.items(), key=lambda e: -e[1])[:3]
    assert ("generated kernels" in times) == (training.kind == "compiled")
    assert ("generated kernels" in shares) == (training.kind == "compiled")
    unchanged = report(training.profiled, "op")["rows"]
    assert any(op["name"].startswith("cpp_fused") for op in unchanged) == (
        training.kind == "compiled"
    )


def share_inside(folder, condition):
    found = report(folder, "op")["rows"]
    inside = [row for row in found if row.get("role") in (None, "runtime", "unattributed")]
    return sum(row["cpu_ns"] for row in inside if condition(row)) / sum(
        row["cpu_ns"] for row in inside
    )


def test_few_samples_inside_it_have_no_op_or_no_module(training):
    # A compiled step really spends 3.5% between its ops. Telling that from 5% takes many samples.
    assert share_inside(training.profiled, lambda row: "role" in row) < 0.05
    if training.kind != "compiled":  # with no profiler in the job, malloc gives more pages back
        assert share_inside(training.folder, lambda row: "role" in row) < 0.05
    assert share_inside(training.folder, lambda row: row.get("module") == "(backward pass)") < 0.05


def test_steps_are_the_optimizers(training):
    document = report(training.folder, "step")
    [series] = document["series"]
    assert series["name"] == "Optimizer.step#AdamW.step"
    assert series["count"] == training.done["steps"] - 1
    assert series["median_ns"] == pytest.approx(training.done["median_ns"], rel=0.1)
    assert series["execution_ns"] > 0.6 * series["wall_ns"] and series["parts_sampled"]
    assert document["findings"] == []


def test_scopes_are_named_modules_and_lines_are_the_users(training):
    scopes = rows(training.folder, "scope")
    sources = rows(training.folder, "source")
    assert scopes["optimizer/AdamW"]["cpu_ns"] == pytest.approx(
        sum(sources.get(line(tag), {}).get("op_ns") or 0 for tag in ("zero", "optimize")), rel=0.01
    )
    own = sum(row["op_ns"] for name, row in sources.items() if name.startswith("models.py:"))
    assert own > 0.98 * sum(row["op_ns"] for row in sources.values())
    if training.kind == "convolutional":
        assert scopes["DataLoader"]["samples"] > 0
    else:
        ops = [op for op in report(training.shaped, "op")["rows"] if op["name"].endswith("mm")]
        mlp, head, attention = (
            sum(op["cpu_ns"] for op in ops if op["sources"] == [line(tag)])
            for tag in ("mlp", "head", "attend")
        )
        assert (mlp + head) / attention == pytest.approx(training.wide, rel=0.2)
        assert "persistent_cache" not in notice_kinds(training.folder)
    if training.kind != "compiled":
        root = {"transformer": "Transformer", "convolutional": "Sequential"}[training.kind]
        inner = [name.split("/")[1:] for name in scopes if name.startswith(root + "/")]
        names = {".".join(path) for path in inner if path[-1] != "(backward)"}
        assert len(names) > 8 and names <= set(training.modules)


def test_modules_get_their_shares_forward_and_backward(lab):
    job = lab.job("pytorch.models.ratios")
    folder, _ = lab.record_part(job, exact=False)
    scopes = rows(folder, "scope")
    parts = [scopes[f"Ratios/{name}"] for name in ("small", "medium", "large")]
    backward = [part["backward_ns"] for part in parts]
    forward = [part["cpu_ns"] - part["backward_ns"] for part in parts]
    for times in forward, backward:
        assert [time / sum(times) for time in times] == pytest.approx(
            [1 / 7, 2 / 7, 4 / 7], abs=0.07
        )
    shapes = {
        tuple(op["operand_shapes"] or ())
        for op in report(folder, "op")["rows"]
        if op.get("op_name") == "Ratios/large/layers/1/aten::mm"
    }
    assert shapes - {()} == {("f32[4096,256]", "f32[256,256]"), ("f32[256,4096]", "f32[4096,256]")}
    assert rows(folder, "source")[line("chain")]["share"] > 0.6


@pytest.mark.parametrize(
    ("arguments", "light", "heavy", "share"),
    [
        (("checkpointed", "reentrant"), "Rematerialised/short", "Rematerialised/long", 1 / 4),
        # This kind stops recomputing before each chain's last product, which leaves 2 and 8.
        (("checkpointed", "plain"), "Rematerialised/short", "Rematerialised/long", 1 / 5),
        (("twins", "checkpoints"), "Twins/narrow", "Twins/wide", 1 / 4),
        # These time their own passes: threads that run at once can slow each other down.
        (("twins", "branches"), "Twins/narrow", "Twins/wide", None),
        (("twins", "threads"), "Twins/narrow", "Twins/wide", None),
        (("varying",), "Varying/first", "Varying/last", 1 / 4),
    ],
)
def test_backward_passes_of_other_forms(lab, arguments, light, heavy, share):
    job = lab.job(f"pytorch.loops.{arguments[0]}", *arguments[1:])
    folder, seconds = lab.record_part(job, exact=False)
    share = share or seconds[0] / sum(seconds)
    scopes = rows(folder, "scope")
    total = sum(row["backward_ns"] for row in scopes.values() if row["depth"] == 0)
    times = [scopes[name]["backward_ns"] for name in (light, heavy)]
    assert times[0] / sum(times) == pytest.approx(share, abs=0.07)
    root = light.partition("/")[0]
    assert scopes[root]["backward_ns"] > 0.8 * total


@pytest.mark.parametrize("kind", ["reentrant", "plain"])
def test_a_checkpoint_of_library_modules_has_the_line_that_called_it(lab, kind):
    folder, _ = lab.record_part(lab.job("pytorch.loops.checkpointed_library", kind), exact=False)
    sources = rows(folder, "source")
    total = sum(row["op_ns"] for row in sources.values())
    assert sources[line_of("rerun", "pytorch/loops.py")]["op_ns"] > 0.9 * total


def test_freeing_tensors_is_charged_to_the_line_that_drops_them(lab):
    folder, share = lab.record_part(lab.job("pytorch.loops.dropping"), exact=False)
    ops = report(folder, "op")["rows"]
    freeing = max(
        (op for op in ops if op["name"] == "freeing tensors"), key=lambda op: op["cpu_ns"]
    )
    assert freeing["sources"] == [line_of("drop", "pytorch/loops.py")]
    assert freeing["cpu_ns"] / sum(op["cpu_ns"] for op in ops) == pytest.approx(share, abs=0.05)


def test_models_of_one_class_a_custom_function_and_a_closure(lab):
    folder, _ = lab.record_part(lab.job("pytorch.loops.odd_ones"), exact=False)
    scopes = rows(folder, "scope")
    light, heavy = sorted(scopes[name]["cpu_ns"] for name in ("Chain", "Chain#2"))
    assert light / (light + heavy) == pytest.approx(1 / 4, abs=0.07)
    products = {
        (op["op_name"], *op["sources"])
        for op in report(folder, "op")["rows"]
        if op["name"] == "aten::mm" and op["module"] in ("Scorer", "(no module)")
    }
    assert {name for name, _ in products} == {"Scorer/aten::mm"} and len(products) == 2
    assert ("Scorer/aten::mm", line_of("custom", "pytorch/loops.py")) in products
