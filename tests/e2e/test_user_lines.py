"""Time goes to the user's own line and function, not to a library's."""

import json
import shutil

import pytest
from support.lines import line_of
from support.processes import JOBS, jitscope, notices, report, rows
from support.shares import op_time_by_line, without_scope


def line(tag):
    return line_of(tag, "models.py")


def costliest(folder, *options):
    output = jitscope("report", folder, "--by", "source", "--json", *options).stdout
    return json.loads(output)["rows"][0]


@pytest.mark.parametrize("library", ["nnx", "equinox"])
def test_each_layer_has_its_own_line_and_place_in_the_tree(lab, library):
    folder, _ = lab.record_part(lab.job(f"models.{library}_layers"), "--no-export", exact=False)
    wide, narrow = line(f"{library}_wide"), line(f"{library}_narrow")
    shares = op_time_by_line(folder)
    assert shares[wide] > 0.6 and 0 < shares[narrow] < 0.25
    assert rows(folder, "source")[wide]["function"].endswith("Model.__call__")

    for place in wide, narrow:
        [scope] = [name for name in rows(folder, "scope") if name.endswith(f"Linear ({place})")]
        assert scope.startswith("jit(forward)/Model (models.py:")
    assert without_scope(folder) < 0.05

    package = "flax" if library == "nnx" else library
    assert f"/{package}/" in costliest(folder, "--user-code", package)["file"]


def test_a_program_that_is_itself_installed(lab):
    packages = lab.folder() / "site-packages"
    shutil.copytree(JOBS, packages)
    job = lab.start([lab.python, packages / "run.py", "models.nnx_layers"])
    folder, _ = lab.record_part(job, "--no-export", exact=False)
    assert costliest(folder)["name"] == line("nnx_wide")

    table = jitscope("report", folder, "--user-code", "/no/such/folder").stdout
    assert "--user-code matches no file" in table
    assert "--user-code" not in notices(folder)


@pytest.mark.alone
def test_waits_are_in_the_order_of_what_they_held_up(lab):
    folder, _ = lab.record_part(lab.job("models.sleepers"), "--no-export")
    first, *others = report(folder, "wait")["rows"]
    assert first["name"] == line("next_batch") and first["function"].endswith("next_batch")
    assert first["wall_ns"] < max(row["wall_ns"] for row in others)


def test_a_new_static_argument_is_not_told_to_pad(lab):
    folder, _ = lab.record_part(lab.job("models.static_argument"), "--no-export")
    [advice] = [
        f["next_step"] for f in report(folder, "step")["findings"] if f["kind"] == "recompiling"
    ]
    assert "static" in advice and "Pad" not in advice
