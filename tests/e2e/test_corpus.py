"""Programs on real libraries, recorded with no options. Each job's own clock is the truth."""

import pytest
from support.lines import line_of
from support.processes import notices, report, rows
from support.shares import op_time_by_line, without_op, without_scope

pytestmark = pytest.mark.alone

SECONDS = 4


def case(name, *tags, quick=False):
    """One of the lines with these tags has the most arithmetic, by construction."""
    lines = [tag if tag.startswith("Cell") else line_of(tag, f"corpus/{name}.py") for tag in tags]
    return pytest.param(name, lines, id=name, marks=[] if quick else [pytest.mark.corpus])


@pytest.mark.parametrize(
    ("name", "heavy_lines"),
    [
        case("linen_transformer", "up", "down", quick=True),
        case("nnx_optax", "hidden"),
        case("equinox_diffrax", "field", "solve"),
        case("numpyro_nuts", "logits"),
        case("notebook", "Cell In[2]:4", quick=True),
        case("sharded", "wide"),
    ],
)
def test_with_a_cold_and_a_warm_cache(lab, tmp_path, name, heavy_lines, capsys):
    hits = []
    for cache in "cold", "warm":
        job = lab.job(f"corpus.{name}.job", tmp_path, SECONDS)
        hits.append(job.greeting["cache_hits"])
        recording = lab.record("-p", job.greeting.get("pid", job.pid), "--no-export")
        truth = job.proceed()
        recording.stop()
        job.release()
        job.process.wait()

        folder = recording.folder
        steps, lines = report(folder, "step"), op_time_by_line(folder)
        series = steps["series"][0]
        errors = {
            "median step": series["median_ns"] / truth["median_ns"] - 1,
            "mean step": series["wall_ns"] / series["count"] / truth["mean_ns"] - 1,
        }
        lacks = {
            "no op": without_op(folder),
            "no scope": without_scope(folder),
            "no line": 1 - sum(v for k, v in lines.items() if k.startswith((name, "Cell In["))),
        }
        with capsys.disabled():
            print(f"\n{name}, {cache}:", *(f"{k} {v:.1%};" for k, v in (errors | lacks).items()))

        assert all(abs(error) < 0.1 for error in errors.values())
        assert all(share < 0.05 for share in lacks.values())
        assert max(lines, key=lines.get) in heavy_lines
        for module, count in truth["launches"].items():
            row = rows(folder, "module")[module]
            assert row["count_min"] == row["count"] == row["count_max"] == count
        assert steps["findings"] == []
        assert not any(";" in scope for scope in rows(folder, "scope"))
        assert "could not" not in notices(folder)
    assert hits[1] > hits[0]
