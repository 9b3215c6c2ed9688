"""What jitscope reads of a module from outside equals what XLA says of it from inside."""

import json

import pytest
from support import hlo_text
from support.processes import ROOT, jitscope


@pytest.mark.runtime
def test_every_instruction_of_a_real_training_step(lab, tmp_path, needs_ops):
    job = lab.job("transformer.compiled_step", tmp_path / "hlo.txt")
    text = (tmp_path / "hlo.txt").read_text()
    output = jitscope(job.pid, "jit_train_step", program=ROOT / "build/tests/tools/dump_hlo").stdout
    read = {row["name"]: row for row in json.loads(output)["instructions"]}

    expected = hlo_text.origins(text)
    assert sum("block1" in name and bool(stack) for name, stack in expected.values()) > 100
    if "\nStackFrames\n" not in text:  # an older XLA prints only the innermost file and line
        for row in read.values():
            row["stack"] = [" " + frame.partition(" ")[2] for frame in row["stack"][:1]]
    assert {name: (r["op_name"], r["stack"]) for name, r in read.items()} == expected
    for name, (shape, operands) in hlo_text.shapes(text).items():
        found = read[name]["shape"]
        is_cut = found.endswith("…") and len(found) > 200
        assert shape.startswith(found[:-1]) if is_cut else shape == found
        assert read[name]["operands"] == operands

    fusions = hlo_text.fusion_members(text)
    assert len(fusions) > 50
    for name, body in fusions.items():
        assert set(read[name]["members"]) <= set(body) | {
            m for n in body for m in read[n]["members"]
        }
    assert sum(len(read[name]["members"]) for name in fusions) > 2 * len(fusions)


def test_memory_that_changes_under_the_reader_gives_no_crash_and_no_wrong_name(lab):
    job = lab.job("inside.nested", 1)
    program = ROOT / "build/sanitized/tests/tools/damage_hlo"
    result = json.loads(jitscope(job.pid, "jit_model", 240, program=program).stdout)
    assert result["refused"] > 120
    assert result["wrong_names"] == 0
