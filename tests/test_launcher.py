"""The job launcher."""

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
