import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import core, runc  # noqa: E402
from support.agent import LOOPBACK, Agent  # noqa: E402
from support.cgroups import Cgroup  # noqa: E402
from support.gpu import RIG, TORCH_RIG  # noqa: E402
from support.perfetto_trace import PerfettoTrace  # noqa: E402
from support.processes import JITSCOPE, JOBS, TORCH_PYTHON, Job, Recording, wait_until  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--job-python", default=sys.executable, help="the Python that runs the jobs")
    parser.addoption("--torch-python", default=TORCH_PYTHON, help="the same for PyTorch's jobs")
    parser.addoption("--rig", default=RIG, help="what takes its place for jobs on a GPU")
    for mode, effect in [
        ("live", "record each job afresh, in place of its stored capture"),
        ("renew", "store the captures that are missing or out of date"),
    ]:
        parser.addoption(f"--{mode}", dest="mode", action="store_const", const=mode, help=effect)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for file, name in core.entries():
        assert f"def {name}" in (config.rootpath / file).read_text(), f"{file} has no {name}"
    starts = tuple("::".join(entry) for entry in core.entries())
    for item in items:
        is_live = {"lab", "module_lab"} & {*item.fixturenames} and "stored" not in item.keywords
        if is_live and not item.nodeid.startswith(starts):
            item.add_marker("long")


class Lab:
    """Starts jobs, recordings and trace processors, and ends whichever a test leaves running."""

    def __init__(self, folders, python, torch_python, rig, mode):
        self._folders = folders
        self._endings = []
        self.python = python
        self.torch_python = torch_python
        self.rig = rig
        self.mode = mode

    def job_command(self, name, *arguments):
        """`name` is MODULE.FUNCTION in the jobs folder."""
        python = self.torch_python if name.startswith("pytorch.") else self.python
        return [python, JOBS / "run.py", name, *arguments]

    def launch(self, command, env=None):
        job = Job(command, env)
        self._endings.append(job.kill)
        return job

    def start(self, command, env=None):
        """Returns once the program has printed its first line, which is in `greeting`."""
        job = self.launch(command, env)
        job.greeting = job.read()
        return job

    def job(self, name, *arguments, env=None):
        return self.start(self.job_command(name, *arguments), env)

    def gpu_command(self, name, *arguments):
        rig = TORCH_RIG if name.startswith("pytorch.") else self.rig
        return [rig, JOBS / "run.py", name, *arguments]

    def gpu_job(self, name, *arguments, env=None):
        return self.start(self.gpu_command(name, *arguments), env)

    def folder(self):
        return self._folders.mktemp("out")

    def public_folder(self):
        """One that other users can read."""
        folder = tempfile.TemporaryDirectory()
        self._endings.insert(0, folder.cleanup)
        os.chmod(folder.name, 0o755)
        return Path(folder.name)

    def record(self, *arguments, env=None, folder=None, prefix=()):
        """Returns once the probes are live."""
        recording = Recording(folder or self.folder(), arguments, env, prefix)
        self._endings.append(recording.kill)
        recording.await_live()
        return recording

    def record_part(self, job, *arguments, env=None, exact=True):
        """Records all of the job's next part. Returns the folder and what the job said."""
        recording = self.record("-p", job.pid, *["--exact"] * exact, *arguments, env=env)
        result = job.proceed()
        recording.stop()
        return recording.folder, result

    def at_end(self, action):
        self._endings.append(action)

    def cgroup(self, mount=None):
        cgroup = Cgroup(mount)
        self._endings.insert(0, cgroup.remove)
        return cgroup

    def container(self, name, words, mounts=(), cgroup=None, **options):
        folder = self.folder()
        self.at_end(lambda: runc.delete(name))
        job = self.start(
            runc.command(
                folder, name, words, [*runc.job_mounts(folder), *mounts], cgroup, **options
            )
        )
        job.name = name
        job.host_pid = json.loads(subprocess.check_output(["runc", "state", name]))["pid"]
        return job

    def agent(self, *arguments, state=None, prefix=(), command=None):
        """Returns once it is recording."""
        state = state or self.folder()
        agent = Agent(
            state, command or [*prefix, JITSCOPE, "agent", "--state", state, *LOOPBACK, *arguments]
        )
        self.at_end(agent.kill)
        agent.await_live()
        return agent

    def perfetto(self, folder):
        trace = PerfettoTrace(folder / "trace.pftrace")
        self._endings.append(trace.close)
        assert trace.faults() == []
        return trace

    def close(self):
        for end in reversed(self._endings):
            end()


@pytest.fixture(scope="session")
def job_python(request):
    return request.config.getoption("--job-python")


@pytest.fixture(scope="session")
def jaxlib_version(job_python):
    code = "import jaxlib.version as v; print(v.__version__)"
    text = subprocess.check_output([job_python, "-c", code], text=True)
    return tuple(int(part) for part in text.split(".")[:3])


@pytest.fixture(scope="session")
def needs_ops(jaxlib_version):
    if jaxlib_version < (0, 6):
        pytest.skip("jitscope sees ops from jaxlib 0.6 on")


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.fixture
def memory_cgroup():
    """A new cgroup in which a process may take 200 MB more."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in own:
        parent, limit = Path("/sys/fs/cgroup/memory" + own["memory"]), "memory.limit_in_bytes"
        no_swap = "memory.swappiness"
    else:
        parent, limit, no_swap = Path("/sys/fs/cgroup"), "memory.max", "memory.swap.max"
    group = parent / f"jitscope-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        if not (group / limit).exists():
            pytest.skip("new cgroups have no memory controller")
        (group / limit).write_text(str(200 << 20))
        if (group / no_swap).exists():
            (group / no_swap).write_text("0")
        yield group
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def open_lab(tmp_path_factory, job_python, pytestconfig):
    options = map(pytestconfig.getoption, ("--torch-python", "--rig", "mode"))
    lab = Lab(tmp_path_factory, job_python, *options)
    yield lab
    lab.close()


lab = pytest.fixture(open_lab, name="lab")
module_lab = pytest.fixture(open_lab, name="module_lab", scope="module")
