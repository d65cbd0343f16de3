"""Private schedulers for the tests. A test module gets the fixtures with `pytest_plugins = ["cluster"]`.

PYTEST_DONT_REWRITE, since test modules also import it.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import ROOT, run, unavailable


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


@contextmanager
def daemons(script, folder, *arguments, ready):
    with (folder / "daemons.log").open("w") as log:
        process = subprocess.Popen([ROOT / "tests" / script, folder, *arguments], stdout=log, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or ready())
        if process.poll() is not None:
            unavailable(f"{script} failed: {(folder / 'daemons.log').read_text()[-1000:]}")
        yield
    finally:
        process.terminate()
        process.wait()


def require_consent():
    if not os.environ.get("CI") and not os.environ.get("TEST_SCHEDULERS"):
        pytest.skip(
            "it starts a scheduler that any user of this machine could use; set TEST_SCHEDULERS=1 to allow that"
        )


def free_ports(count):
    with ExitStack() as stack:
        return [str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for _ in range(count)]


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """Points Slurm's commands at a private cluster: the nodes n1 and n2, with two CPUs each."""
    require_consent()
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch"))):
        unavailable("Slurm is not on PATH: apt install slurmctld slurmd slurm-client")
    folder = tmp_path_factory.mktemp("slurm")

    def ready():
        started = "Running as primary controller" in (folder / "daemons.log").read_text()
        return started and run("sinfo", "--noheader", "--partition=normal", "--format=%D %t") == "2 idle\n"

    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SLURM", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_")):
                patch.delenv(name)
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        with daemons("start_slurm.sh", folder, *free_ports(3), ready=ready):
            yield folder
            run("scancel", "--me")
            wait_until(lambda: not run("squeue", "--noheader"))


@pytest.fixture(scope="session")
def grid_engine(tmp_path_factory):
    """Puts first on PATH a qsub, qstat and qdel that reach only a private Grid Engine of four slots."""
    require_consent()
    if not Path("/usr/lib/gridengine/sge_execd").exists() or os.geteuid():
        unavailable("needs root, and: apt install gridengine-master gridengine-exec gridengine-client")
    folder = tmp_path_factory.mktemp("sge")
    with (
        pytest.MonkeyPatch.context() as patch,
        daemons("start_grid_engine.sh", folder, ready=(folder / "ready").exists),
    ):
        patch.setenv("PATH", str(folder / "clients"), prepend=os.pathsep)
        yield folder
