"""`make test-gpu` is ready for a GPU: it passes on the rig, and fails when it should."""

import sys
import tarfile

import pytest
from support.gpu import RIG
from support.processes import ROOT, jitscope

pytestmark = pytest.mark.alone


def check(folder, *arguments, status, python=RIG, **environment):
    script, program = ROOT / "tests/gpu/check_gpu.py", ROOT / "build/static/jitscope"
    words = [script, program, folder, "--seconds", 0.5, *arguments]
    return jitscope(*words, program=python, status=status, env=environment).stdout


def test_kernels_with_the_wrong_op_fail_it_and_it_goes_on(tmp_path):
    names = ["first-attach", "third-attach-no-graphs"]
    output = check(tmp_path, *names, "ending", status=1, STANDIN_WRONG_OPS="1")
    failures = [line for line in output.splitlines() if line.startswith("FAILED")]
    assert sum("has the op that jax.profiler gives" in line for line in failures) == 2
    assert "ok      the job ended well" in output
    assert sorted(path.parent.name for path in tmp_path.glob("*/*/capture.jscope")) == names
    with tarfile.open(tmp_path / "captures.tar.gz") as archive:
        packed = {name.split("/", 1)[1] for name in archive.getnames()}
    assert {"results.log", *(f"{name}/capture.jscope" for name in names)} <= packed
    assert not any(name.endswith(".html") for name in packed)


def test_without_bpf_it_checks_the_helper(tmp_path):
    output = check(tmp_path, "--helper-only", "first-attach", "command", status=0)
    assert "100.0% of that time has the op" in output
    assert "0 failed, 2 skipped" in output


def test_it_fails_without_a_gpu(tmp_path):
    output = check(tmp_path, "reference", status=1, python=sys.executable, JAX_PLATFORMS="cpu")
    assert "There is no GPU" in output


def test_jax_profiler_runs_in_the_middle_of_a_recording(tmp_path):
    assert "6 ok, 0 failed, 0 skipped" in check(tmp_path, "second-profiler", status=0)


@pytest.mark.parametrize(
    ("names", "count"), [(["exact", "default"], 11), (["compiled"], 5), (["second-profiler"], 2)]
)
def test_a_pytorch_jobs_kernels_have_their_ops_and_modules(tmp_path, names, count):
    words = [ROOT / "tests/gpu/check_torch.py", ROOT / "build/static/jitscope", tmp_path, *names]
    output = jitscope(*words, "--seconds", 1.5, program=ROOT / "build/standin-torch").stdout
    assert f"{count} ok, 0 failed, 0 skipped" in output
