"""A step lasts as long as its work, though the loop that launches it does not wait."""

import json

import pytest
from support.processes import jitscope, report

pytestmark = [pytest.mark.alone, pytest.mark.runtime]


def record(lab, *arguments):
    return lab.record_part(lab.job("ahead.loop", *arguments), "--no-export", exact=False)


@pytest.mark.parametrize("style", ["one", "one, annotated", "several", "several, annotated"])
def test_the_median_step_is_the_jobs_own(lab, style):
    folder, truth = record(lab, style)
    document = report(folder, "step")
    [series] = document["series"]
    assert series["annotated"] == ("annotated" in style)
    assert series["median_ns"] == pytest.approx(truth["median_ns"], rel=0.1)
    assert series["execution_ns"] > 0.9 * series["wall_ns"]
    assert sum(step["outlier"] for step in document["rows"]) < 0.1 * series["count"]
    assert document["findings"] == []


def test_diff_compares_the_work(lab):
    (before, short), (after, long) = (record(lab, "one, annotated", n) for n in (4, 8))
    rows = json.loads(jitscope("diff", before, after, "--json").stdout)["rows"]
    [step] = [row for row in rows if row["kind"] == "step" and row["name"] == "step"]
    assert step["changed"]
    assert step["before_ns"] == pytest.approx(short["median_ns"], rel=0.1)
    assert step["after_ns"] == pytest.approx(long["median_ns"], rel=0.1)
