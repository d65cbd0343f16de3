"""Training on several real ranks."""

import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.train.endings import LostContact, Stopped
from conformer_asr.train.torchrun import _first_cause
from support import AWKWARD_NAME, ROOT, run
from toy_training import EPOCHS, needs_gpus, toy_corpus

BROKEN = f"{AWKWARD_NAME} $$ ${{local_rank}}"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    script, *arguments = toy_corpus(folder)
    return folder, [script, "--ngpu", "2", *arguments]


@pytest.mark.parametrize(("device", "count"), [("cpu", 3), pytest.param("cuda", 2, marks=needs_gpus(2))])
def test_gradients_faults_and_shares(corpus, tmp_path, device, count):
    output = run(sys.executable, ROOT / "tests/rank_checks.py", device, count, corpus[0], tmp_path, timeout=300)
    assert output.count(" passed") == count


@contextmanager
def started(command, folder, **options):
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=folder, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process, start):
    lines = []
    while not lines or not lines[-1].startswith(start):
        lines.append(process.stdout.readline())
        assert lines[-1], "".join(lines)


def events(output):
    return [line for line in output.splitlines() if not line.startswith(("epoch ", "Training is not converging"))]


def children(process):
    table = [line.split() for line in run("ps", "-A", "-o", "pid=", "-o", "ppid=").splitlines()]
    return sorted(int(pid) for pid, parent in table if int(parent) == process.pid)


def node(number, port):
    """The command and the environment that a queue's launcher gives one of two nodes."""
    options = ["--config=train.yaml", f"--fbank-config={ROOT}/conf/fbank.yaml", "--seed=0", "--device=cpu"]
    command = [ROOT / "utils/conformer-asr", "train", *options, "--num-nodes=2", "data", "data", "lang", BROKEN]
    return command, {"NUM_NODES": "2", "NODE_RANK": str(number), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


def test_two_ranks_end_like_an_unbroken_run_after_stops_a_full_disk_and_a_move_to_two_nodes(corpus, monkeypatch):
    folder, command = corpus
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    checkpoints = folder / BROKEN / "checkpoints"
    assert run(*command, "unbroken", cwd=folder, timeout=300).count("in 21 utterances") == EPOCHS

    for targets in (slice(0, 1), slice(2, 3), slice(0, 3)):  # the command, which is torchrun; one rank; all
        with started([*command, BROKEN], folder) as process:
            read_until(process, "Excluded")
            pids = [process.pid, *children(process)]
            read_until(process, "epoch ")
            for pid in pids[targets]:
                os.kill(pid, signal.SIGTERM)
            output = process.stdout.read()
            assert process.wait() == 143, output
        assert [line.split()[0] for line in events(output)] == ["Stopped"]
        assert (checkpoints / "mid-epoch.safetensors").exists()

    before = {path.name: path.read_bytes() for path in checkpoints.iterdir()}
    limit = [len(before["mid-epoch.safetensors"]) // 2] * 2
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit), "timeout": 300}
    last_lines = events(run(*command, BROKEN, cwd=folder, status=1, **full))[-2:]
    assert last_lines[0].startswith("Resuming in epoch")
    assert last_lines[1].startswith(f"Error: Cannot write {BROKEN}/checkpoints/epoch-")
    assert {path.name: path.read_bytes() for path in checkpoints.iterdir()} == before

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    (first, first_variables), (second, second_variables) = node(0, port), node(1, port)
    with started(second, folder, env=os.environ | second_variables) as process:
        assert "2 ranks" in run(*first, cwd=folder, env=os.environ | first_variables, timeout=300)
        assert process.wait() == 0, process.stdout.read()
    assert (folder / BROKEN / "model.safetensors").read_bytes() == (folder / "unbroken/model.safetensors").read_bytes()


@needs_gpus(2)
def test_two_gpus_train_stop_and_resume(corpus):
    folder, command = corpus
    command = [*("cuda" if word == "cpu" else word for word in command), "cuda"]
    with started(command, folder) as process:
        read_until(process, "epoch ")
        process.terminate()
        assert process.wait() == 143
    assert "Resuming in epoch" in run(*command, cwd=folder, timeout=300)


@pytest.mark.parametrize(
    ("statuses", "endings", "expected"),
    [
        ({0: 3, 1: 3}, [Stopped(), UserError("disk")], "disk"),
        ({0: 3, 1: -9}, [LostContact("lost")], "Rank 1 was killed"),
        ({0: -15, 1: 1}, [], "Rank 1 crashed"),
        ({0: 3, 1: -15}, [LostContact("lost")], "lost"),
        ({0: -15, 1: -15}, [], "143"),
    ],
)
def test_the_first_cause_is_reported_and_not_its_effects(statuses, endings, expected):
    assert str(_first_cause(statuses, endings, [])).startswith(expected)
