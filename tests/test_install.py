"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
import yaml

from conformer_asr.data.tables import read_table
from support import ROOT, TOY_MODEL, copy_small_demo, demo_utterances, run, unavailable

BARE_SHELL = {"PATH": "/usr/bin:/bin"}


def pip(python, *arguments):
    result = subprocess.run([python, "-m", "pip", *map(str, arguments)], capture_output=True, text=True)
    if result.returncode and "connection" in result.stderr.lower():
        unavailable("pip cannot reach its index")
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("source") / "repository"
    shutil.copytree(
        ROOT,
        folder,
        ignore=lambda parent, names: [
            name
            for name in names
            if name.startswith((".venv", ".git", ".tools"))
            or (parent == str(ROOT) and name in ("data", "exp", "downloads"))
        ],
    )
    shutil.copy(ROOT / ".gitignore", folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Test", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_transcribes_without_torch_and_gives_a_working_recipe(source, repository, demo, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python, program = tmp_path / "env/bin/python", tmp_path / "env/bin/conformer-asr"
    if source == "wheel":
        pip(python, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    pip(python, "install", next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{repository.as_uri()}")

    assert run(python, "-c", "import importlib.util as u; print(u.find_spec('torch'))") == "None\n"
    bundle = shutil.copytree(demo.exp / "export/onnx", tmp_path / "bundle")
    key, audio, _ = demo_utterances("test", 1)[0]
    expected = read_table(demo.exp / "decode_test_int8/text")[key]
    assert run(program, "transcribe", bundle, audio, env=BARE_SHELL) == f"{audio}\t{expected}\n"

    recipe = tmp_path / "recipe"
    run(program, "init", recipe, env=BARE_SHELL)
    assert "already has run.sh" in run(program, "init", recipe, status=1)
    assert len(list(recipe.rglob("*.opus"))) == len(list(ROOT.glob("local/**/*.opus")))

    # With no index to install from, what run.sh asks pip for can be seen without fetching gigabytes.
    output = run(recipe / "run.sh", env=BARE_SHELL | {"PIP_NO_INDEX": "1"}, status=1)
    wanted = output.splitlines()[0].rpartition(": ")[2]
    assert "torch>=" in wanted
    assert "conformer" not in wanted

    borrowed = next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth"
    borrowed.write_text(sysconfig.get_path("purelib"))
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump({"model": TOY_MODEL, "epochs": 1}))
    options = ["--corpus-dir", copy_small_demo(tmp_path / "corpus"), "--train-config", tmp_path / "toy.yaml"]
    assert "PyTorch" in run(recipe / "run.sh", *options, "--stop-stage", 6, env=BARE_SHELL)
