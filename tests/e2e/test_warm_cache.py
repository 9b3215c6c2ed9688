"""Executables from the persistent compilation cache profile like those that were just compiled."""

import pytest
from support.lines import line_of
from support.processes import notices, report, rows
from support.shares import without_op

pytestmark = pytest.mark.runtime

NOTICE = "persistent compilation cache, whose key ignores metadata"


def test_each_executable_has_its_own_scopes_and_counts(lab, tmp_path, needs_ops):
    for is_warm in False, True:
        job = lab.job("cached.buckets", tmp_path)
        assert (job.greeting >= 2) == is_warm
        folder, launches = lab.record_part(job, "--no-export", exact=False)

        assert without_op(folder) < 0.05
        quality = report(folder, "kernel")["quality"]
        assert quality["unnamed_samples"] + quality["broken_stacks"] < 0.05 * quality["samples"]
        assert any("tanh" in name for name in rows(folder, "kernel"))
        assert (NOTICE in notices(folder)) == is_warm
        assert rows(folder, "module")["jit_forward"]["count"] == sum(launches.values())
        ops = [row for row in report(folder, "op")["rows"] if row.get("shape") in launches]
        assert {op["shape"] for op in ops} == set(launches)
        for op in ops:
            size = op["shape"].removeprefix("f32[").partition(",")[0]
            assert all(scope.startswith(f"jit(forward)/rows{size}/") for scope in op["scopes"])
            assert op["sources"] == [line_of("layer", "cached.py")]
            assert op["count"] == launches[op["shape"]]


def test_names_from_an_older_script_come_with_a_notice(lab, tmp_path, needs_ops):
    lab.job("cached.buckets", tmp_path, "old").kill()
    folder, _ = lab.record_part(lab.job("cached.buckets", tmp_path, "new"), exact=False)
    assert any("/old" in name for name in rows(folder, "scope"))
    assert NOTICE in notices(folder)
