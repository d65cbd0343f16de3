"""The launcher on a real Slurm and a real Grid Engine."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from cluster import wait_until
from support import AWKWARD_NAME, ROOT, TOY_MODEL, copy_small_demo, run

pytest_plugins = ["cluster"]

LAUNCH = ROOT / "utils/launch.sh"
# Like the trainer, it takes a moment to save on SIGTERM. It then exits 0, which must not pass for success.
WORKER = """
import os, pathlib, signal, sys, time
rank = os.environ.get("NODE_RANK", "")
def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(1 if rank == "0" else 0.2)
    sys.exit(print("saved"))
signal.signal(signal.SIGTERM, save)
print("working", os.getpid(), os.getppid(), flush=True)
while not pathlib.Path("finish").exists():
    time.sleep(0.05)
print("finished")
"""


class Work:
    """A long job, and its launcher."""

    def __init__(self, folder, *options, environment=None):
        (folder / "worker.py").write_text(WORKER)
        self.folder = folder
        self.launcher = subprocess.Popen(
            [LAUNCH, *map(str, options), "log/a.log", sys.executable, "worker.py"],
            cwd=folder,
            env=os.environ | (environment or {}),
            stderr=subprocess.PIPE,
            text=True,
        )

    def log(self, name="a.log"):
        path = self.folder / "log" / name
        return path.read_text() if path.exists() else ""

    def started(self, times=1):
        """The job's number, once it runs."""
        wait_until(lambda: self.log().count("working") == times)
        return wait_until(lambda: json.loads((self.folder / "log/a.log.job").read_text())["id"])

    def finish(self):
        (self.folder / "finish").touch()

    def ended(self, status):
        output = self.launcher.communicate(timeout=60)[1]
        assert self.launcher.returncode == status, output
        assert "Traceback" not in output + self.log()
        assert self.log().splitlines()[-1].startswith("# Ended (code ")
        return output


@pytest.fixture(autouse=True)
def no_work_is_left(tmp_path):
    yield
    (tmp_path / "finish").touch()


@pytest.fixture(params=["slurm", "sge"])
def backend(request):
    request.getfixturevalue({"slurm": "slurm", "sge": "grid_engine"}[request.param])
    return request.param


def shadow(folder, program, script):
    """An environment in which `script` stands in front of a program, which it knows as $real."""
    (folder / program).write_text(f"#!/bin/sh\nreal={shutil.which(program)}\n{script}\n")
    (folder / program).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_an_array_keeps_paths_as_text_and_reports_its_failure(backend, tmp_path):
    name = f'{AWKWARD_NAME} %j 100% \\ "$HOME"'
    folder = tmp_path / name
    folder.mkdir()
    script = 'echo "$0 $OMP_NUM_THREADS ${CONFORMER_ASR_RUN-}${NUM_NODES-}$PWD"; conformer-asr free-port; [ JOB != 3 ]'
    output = run(
        *(LAUNCH, "--backend", backend, "--num-threads", 2, "--mem", "10M", "--time", 5, "JOB=2:4"),
        *(f"{name}/a.JOB.log", "sh", "-c", script, name),
        cwd=folder,
        env=os.environ | {"CONFORMER_ASR_RUN": str(os.getpid()), "NUM_NODES": "7"},
        status=1,
    )
    assert output.count("Submitted") == 1
    assert f"1 of 3 jobs failed. The first exited with status 1; its log is {name}/a.3.log" in output
    assert sorted(os.listdir(folder / name)) == ["a.2.log", "a.3.log", "a.4.log"]
    for job in (2, 3, 4):
        command, _, echoed, port, ending = (folder / name / f"a.{job}.log").read_text().splitlines()
        assert command.startswith("# sh -c ")
        assert echoed == f"{name} 2 {folder}"
        assert port.isdecimal()
        assert ending.startswith(f"# Ended (code {int(job == 3)}) at ")
    assert not list(tmp_path.rglob("oops"))


def test_max_jobs_run_holds(backend, tmp_path):
    turn = ("mkdir", "turn", "&&", "sleep", 0.4, "&&", "rmdir", "turn")
    run(LAUNCH, "--backend", backend, "--max-jobs-run", 1, "JOB=1:2", "JOB.log", *turn, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["1.log", "2.log"]


def test_a_cancelled_job_fails_and_is_not_resubmitted(backend, tmp_path):
    work = Work(tmp_path, "--backend", backend, "--resubmit", 2, "--file-wait", 0)
    run({"slurm": "scancel", "sge": "qdel"}[backend], work.started())
    output = work.ended(1)
    assert {"slurm": "was cancelled", "sge": "was deleted"}[backend] in output
    assert "its log is log/a.log" in output
    assert output.count("Submitted") == 1


def test_ctrl_c_cancels_the_job(backend, tmp_path):
    work = Work(tmp_path, "--backend", backend)
    work.started()
    work.launcher.send_signal(signal.SIGINT)
    work.launcher.communicate(timeout=60)
    assert work.launcher.returncode == 130
    wait_until(lambda: not run(*{"slurm": ["squeue", "--noheader"], "sge": ["qstat"]}[backend]))


def test_a_rerun_waits_for_a_job_that_is_still_running(backend, tmp_path):
    work = Work(tmp_path, "--backend", backend)
    job_id = work.started()
    work.launcher.kill()
    work.launcher.communicate()
    step = ["bash", "-c", '. "$0"; wait_for_jobs log; tail -n 2 log/a.log', ROOT / "utils/step.sh"]
    rerun = [LAUNCH, "--backend", backend, "log/a.log", "test", "-e", "finish"]
    with subprocess.Popen(
        rerun if backend == "slurm" else step, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        notice = process.stdout.readline()
        work.finish()
        rest = process.stdout.read()
    assert f"job {job_id}, of an earlier run, is still running" in notice
    assert notice.endswith(f"{'scancel' if backend == 'slurm' else 'qdel'} {job_id}\n")
    assert process.returncode == 0
    assert rest.startswith("Submitted" if backend == "slurm" else "finished\n# Ended (code 0)")
    assert os.listdir(tmp_path / "log") == ["a.log"]


def test_a_refused_submission_shows_the_schedulers_words(backend, tmp_path):
    option = {"slurm": "--partition", "sge": "--queue"}[backend]
    output = run(LAUNCH, "--backend", backend, option, "absent", "a.log", "true", cwd=tmp_path, status=1)
    assert {"slurm": "invalid partition", "sge": "unknown queue"}[backend] in output
    assert os.listdir(tmp_path) == ["a.log"]


def test_the_death_of_the_run_cancels_the_job(slurm, tmp_path):
    with subprocess.Popen(["sleep", "60"]) as recipe:
        work = Work(tmp_path, "--backend", "slurm", environment={"CONFORMER_ASR_RUN": str(recipe.pid)})
        job_id = work.started()
        recipe.kill()
    work.launcher.communicate(timeout=60)
    assert work.launcher.returncode == 143
    wait_until(lambda: run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T") == "CANCELLED\n")


@pytest.mark.parametrize(("victim", "resubmit"), [("command", 2), ("wrapper", 0), ("wrapper", 2)])
def test_a_killed_job_fails_and_is_not_resubmitted(slurm, tmp_path, victim, resubmit):
    work = Work(tmp_path, "--backend", "slurm", "--resubmit", resubmit)
    work.started()
    command, wrapper = map(int, work.log().split()[-2:])
    os.kill(command if victim == "command" else wrapper, signal.SIGKILL)
    work.finish()
    output = work.ended(1)
    assert "was killed by signal 9" in output
    assert output.count("Submitted") == 1


@pytest.mark.parametrize("partition", ["normal", "graceful"])
def test_a_preempted_job_saves_and_is_resubmitted_only_so_often(slurm, tmp_path, partition):
    work = Work(tmp_path, "--backend", "slurm", "--resubmit", 1, "--partition", partition)
    for attempt in (1, 2):
        work.started(attempt)
        run("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    assert "was pre-empted, and --resubmit 1 is used up; its log is log/a.log" in work.ended(1)
    assert work.log().count("saved") == 2


def test_a_job_that_loses_its_node_is_resubmitted(slurm, tmp_path):
    work = Work(tmp_path, "--backend", "slurm", "--resubmit", 1)
    node = run("squeue", "-h", "-j", work.started(), "-o", "%N").strip()
    run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    subprocess.run(["scontrol", "update", f"NodeName={node}", "State=RESUME"])  # refused if it is back already
    work.started(2)
    work.finish()
    assert "lost its node. Resubmitting (1 of 1)" in work.ended(0)
    assert work.log().index("saved") < work.log().index("Resubmitted")


def test_all_nodes_save_on_the_time_limits_warning(slurm, tmp_path):
    """Slurm checks limits only twice a minute, so the test sends the warning itself."""
    work = Work(tmp_path, "--backend", "slurm", "--resubmit", 1, "--num-nodes", 2)
    job_id = work.started()
    wait_until(lambda: "working" in work.log("a.node1.log"))
    run("scancel", "--signal=USR1", job_id)
    work.started(2)
    work.finish()
    assert "reached its time limit (--time). Resubmitting" in work.ended(0)
    for name in ("a.log", "a.node1.log"):
        assert work.log(name).index("saved") < work.log(name).index("finished")


def test_grid_engines_time_limit_stops_a_job_in_time_to_save(grid_engine, tmp_path):
    (tmp_path / "site").write_text("command qsub\noption time=*\n")  # no h_rt: a busy machine saves slowly
    work = Work(tmp_path, "--backend", "sge", "--config", "site", "--resubmit", 1, "--time", "0:04")
    wait_until(lambda: "Resubmitted" in work.log())
    work.finish()
    assert "reached its time limit (--time). Resubmitting" in work.ended(0)
    assert work.log().index("saved") < work.log().index("finished")


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_nodes_share_an_address_and_one_failing_ends_the_other(request, tmp_path, backend):
    if backend == "slurm":
        request.getfixturevalue("slurm")
    script = """echo "$NODE_RANK $NUM_NODES $MASTER_ADDR:$MASTER_PORT" >$NODE_RANK
        [ $NODE_RANK = 1 ] || exec sleep 100; until [ -s 0 ]; do sleep 0.1; done; exit 3"""
    launch = (LAUNCH, "--backend", backend, "--num-nodes", 2, "--resubmit", 1, "a.log", "sh", "-c", script)
    output = run(*launch, cwd=tmp_path, status=1, timeout=25)
    assert "The job exited with status 3; its log is a.node1.log" in output
    first, second = ((tmp_path / rank).read_text().split() for rank in "01")
    assert [first[:2], second[:2]] == [["0", "2"], ["1", "2"]]
    assert first[2] == second[2]
    assert int(first[2].split(":")[1]) > 1023
    assert (tmp_path / "a.log").read_text().splitlines()[-1].startswith("# Ended (code ")


def test_an_outage_neither_fails_nor_doubles_a_job(slurm, tmp_path):
    shadow(tmp_path, "sbatch", '$real "$@" >/dev/null; echo "Socket timed out on send/recv operation" >&2; exit 1')
    flaky = shadow(tmp_path, "squeue", 'rmdir down 2>/dev/null && exec $real "$@"; mkdir down; exit 1')
    output = run(LAUNCH, "--backend", "slurm", "a.log", "echo", "x", ">>", "runs", cwd=tmp_path, env=os.environ | flaky)
    assert "Slurm does not answer; still trying" in output
    assert (tmp_path / "runs").read_text() == "x\n"


@pytest.mark.parametrize(("file_wait", "status"), [(30, 0), (0, 1)])
def test_a_job_that_slurm_forgot_counts_only_if_its_status_arrives(slurm, tmp_path, file_wait, status):
    forgetful = os.environ | shadow(tmp_path, "squeue", "true")
    launch = (LAUNCH, "--backend", "slurm", "--file-wait", file_wait, "a.log", "sleep", 0.5)
    output = run(*launch, cwd=tmp_path, env=forgetful, status=status)
    assert ("vanished from Slurm and left no exit status; its log is a.log" in output) == bool(status)


def test_training_is_submitted_with_its_threads_and_nodes(slurm, tmp_path):
    step = """. "$0"; submit_training 0 2 log/train.log sh -c 'echo $OMP_NUM_THREADS $SLURM_CPUS_ON_NODE'"""
    run("bash", "-c", step, ROOT / "utils/step.sh", cwd=tmp_path, env=os.environ | {"cmd": "slurm --num-threads 2"})
    assert (tmp_path / "log/train.node1.log").read_text().splitlines()[2] == "2 2"


def test_the_recipe_runs_through_stage_6_and_outlives_the_preemption_of_its_training(slurm, recipe):
    (recipe / "toy.yaml").write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": 20, "batch_seconds": 8}))
    (recipe / "conf/decode.yaml").write_text("{beam: 2, lm_weights: [0.5], length_bonuses: [0]}")
    options = ["--corpus-dir", copy_small_demo(recipe / "corpus"), "--train-config", "toy.yaml", "--stop-stage", 6]
    options += ["--cmd", "slurm", "--nj", 2, "--num-nodes", 2, "--device", "cpu"]
    exp = recipe / "exp/demo/default"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, "./run.sh", *options, cwd=recipe)
        wait_until(lambda: running.done() or list(exp.glob("checkpoints/epoch-*")), 200)
        run("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
        output = running.result()
    assert "was pre-empted. Resubmitting (1 of 5)" in output
    assert output.count("Submitted Slurm job") == 3 + 2 + 3  # features, training, and tuning and decoding
    log = (exp / "train.log").read_text()
    assert all(phrase in log for phrase in ("2 ranks", "saved a checkpoint", "Resuming in epoch", "epoch 20/20"))
    assert "| test (synthetic) | PyTorch" in (exp / "RESULTS.md").read_text()
