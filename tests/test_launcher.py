"""The job launcher, as far as it needs no scheduler."""

import os
import random
import shutil
import subprocess

import pytest

from conformer_asr.base.errors import UserError
from conformer_asr.launch.request import parse_request, parse_seconds
from conformer_asr.launch.scheduler import clock_time
from conformer_asr.launch.site import read_site
from conformer_asr.launch.slurm import parse_task
from support import AWKWARD_NAME, ROOT, run

LAUNCH = ROOT / "utils/launch.sh"


def test_the_launcher_runs_an_array_and_keeps_arguments_as_text(tmp_path):
    run(LAUNCH, "--mem", "1G", "JOB=1:3", "log/a.JOB.log", "echo", "JOB", "JOBS", AWKWARD_NAME, cwd=tmp_path)
    for job in (1, 2, 3):
        command, _, output, ending = (tmp_path / f"log/a.{job}.log").read_text(encoding="utf-8").splitlines()
        assert command.startswith(f"# echo {job} JOBS ")
        assert output == f"{job} JOBS {AWKWARD_NAME}"
        assert ending.startswith("# Ended (code 0)")
    assert not (tmp_path / "oops").exists()


def test_the_launcher_reports_a_failure_inside_a_pipeline(tmp_path):
    output = run(LAUNCH, "JOB=1:2", "JOB.log", "ls", "absent.JOB", "|", "cat", cwd=tmp_path, status=1)
    assert "2 of 2 jobs failed" in output
    assert ".log" in output
    assert "absent." in output


def test_the_launcher_keeps_to_max_jobs_run(tmp_path):
    run(
        LAUNCH,
        "--max-jobs-run",
        1,
        "JOB=1:3",
        "JOB.log",
        "mkdir",
        "turn",
        "&&",
        "sleep",
        0.1,
        "&&",
        "rmdir",
        "turn",
        cwd=tmp_path,
    )
    assert len(list(tmp_path.iterdir())) == 3


def test_sigterm_reaches_the_parts_of_a_pipeline_and_is_waited_for(tmp_path):
    os.mkfifo(tmp_path / "ready")
    script = "trap 'sleep 0.2; touch saved; exit' TERM; echo >ready; while :; do sleep 0.05; done"
    with subprocess.Popen([LAUNCH, "a.log", "sh", "-c", script, "&&", "touch", "next"], cwd=tmp_path) as launcher:
        (tmp_path / "ready").read_text()
        launcher.terminate()
    assert launcher.returncode == 143
    assert sorted(os.listdir(tmp_path)) == ["a.log", "ready", "saved"]
    assert (tmp_path / "a.log").read_text().splitlines()[-1].startswith("# Ended (code 143)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--backend pbs", "Choose one of: local, slurm, sge"),
        ("--num-threads 0", "whole number from 1"),
        ("--memory 4G", "Bad option '--memory'"),
        ("-q all.q", "belong in conf/site/"),
        ("--num-nodes 2 JOB=1:2", "leave out the array"),
        ("--backend slurm --memory 4G", "does not say what '--memory 4G' means"),
        ("--backend slurm --time 2h", "--time takes minutes"),
        ("--backend slurm --config absent.conf", "absent.conf: No such file"),
        ("--backend sge --num-nodes 2", "runs a job on one node"),
    ],
)
def test_a_bad_option_stops_before_anything_is_submitted(tmp_path, tmp_path_factory, monkeypatch, options, message):
    no_cluster = tmp_path_factory.mktemp("bin")
    for program in ("sbatch", "qsub"):
        (no_cluster / program).symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(no_cluster), prepend=os.pathsep)
    assert message in run(LAUNCH, *options.split(), "JOB.log", "true", cwd=tmp_path, status=1)
    assert not os.listdir(tmp_path)


def test_time_limits_are_read_as_slurm_reads_them():
    limits = {"90": 5400, "2:30": 150, "1:00:05": 3605, "2-3": 183600, "1-0:30": 88200, "1-0:0:1": 86401}
    assert {limit: parse_seconds(limit) for limit in limits} == limits
    for seconds in random.Random(0).sample(range(10**6), 200):
        assert parse_seconds(clock_time(seconds)) == seconds


def test_any_word_stays_text():
    generator = random.Random(0)
    words = ["x" + "".join(generator.choices("a '\"$`\\()*;&|#%~\n语", k=6)) for _ in range(200)]
    (job,) = parse_request(["a.log", "printf", "%s\\0", *words]).jobs
    assert run("bash", "-c", job.command).split("\0")[:-1] == words


def test_a_site_file_turns_options_into_flags(tmp_path):
    (tmp_path / "site").write_text(
        "command qsub -l 'arch=*64*'  # always\noption mem=* -l mem_free=$0,ram_free=$0\noption mem=0\n"
        "default gpu=0\noption gpu=0 -q cpu.q\noption gpu=* -l gpu=$0\n"
    )
    site = read_site(tmp_path / "site")
    assert site.submit_command(site.defaults | {"mem": "0"}) == ["qsub", "-l", "arch=*64*", "-q", "cpu.q"]
    assert site.submit_command({"gpu": "2", "mem": "4 G"})[3:] == ["-l", "gpu=2", "-l", "mem_free=4 G,ram_free=4 G"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("command qsub\noption mem", "site:2: expected"), ("command 'qsub", "site:1: No closing"), ("", "no 'command'")],
)
def test_a_bad_site_file_is_explained(tmp_path, text, message):
    (tmp_path / "site").write_text(text)
    with pytest.raises(UserError, match=message):
        read_site(tmp_path / "site")


@pytest.mark.parametrize(
    ("state", "active", "cause", "interrupted"),
    [
        ("OUT_OF_MEMORY", False, "ran out of memory (--mem)", False),
        ("TIMEOUT", False, "reached its time limit (--time)", True),
        ("PENDING", True, "PartitionTimeLimit", False),
        ("SUSPENDED", True, "", False),
    ],
)
def test_slurms_slower_states(state, active, cause, interrupted):
    assert parse_task(f"12|3|{state}|0|N/A|PartitionTimeLimit")[:5] == ("12", 3, active, cause, interrupted)


def step(folder, cmd, line, status=0):
    """Runs a line of a step, with launchers that only show what they are given."""
    for name in ("launch.sh", "queue.pl", "conformer-asr"):
        (folder / name).write_text('#!/bin/sh\necho "${0##*/} $* run=$CONFORMER_ASR_RUN"\n')
        (folder / name).chmod(0o755)
    environment = os.environ | {"cmd": cmd, "CONFORMER_ASR_RUN": "7"}
    script = f'set -eu; . "$0"; PATH=$PWD:$PATH; {line}'
    return run("bash", "-c", script, ROOT / "utils/step.sh", cwd=folder, env=environment, status=status).strip()


@pytest.mark.parametrize(
    ("cmd", "line", "called"),
    [
        ("sge --mem 4G", "submit a.log x", "launch.sh --backend sge --mem 4G a.log x run=7"),
        ("queue.pl --mem 4G", "submit a.log x", "queue.pl --mem 4G a.log x run="),
        ("queue.pl", "submit_training 2 1 a.log x", "queue.pl --gpu 2 a.log x run="),
        ("local", "submit_training 2 1 a.log echo here; echo after", "here"),
        ("launch.sh --mem 4G", "submit_training 0 1 a.log echo here", "here"),
        (
            "slurm --resubmit 0",
            "submit_training 4 2 a.log x",
            "launch.sh --resubmit 5 --backend slurm --resubmit 0 --gpu 4 --num-nodes 2 a.log x run=7",
        ),
        ("local", "wait_for_jobs .; wait_for_jobs absent", ""),
        ("local", "touch a.log.job; submit_training 0 1 a.log true", "conformer-asr wait-for-jobs -- . run=7"),
    ],
)
def test_what_a_step_calls(tmp_path, cmd, line, called):
    assert step(tmp_path, cmd, line) == called


def test_another_launcher_is_refused_several_nodes(tmp_path):
    assert "cannot start a job on 2 nodes" in step(tmp_path, "queue.pl", "submit_training 1 2 a.log x", status=1)
