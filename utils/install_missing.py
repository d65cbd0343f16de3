"""Installs what the recipe lacks into the Python that runs this, and is quick and offline when it lacks nothing.

Usage: install_missing.py EXTRA...
The project is never fetched by name: a checkout is installed by path, and elsewhere only its dependencies are.
"""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

PROJECT = "conformer-asr"
ROOT = Path(__file__).resolve().parents[1]
IS_CHECKOUT = (ROOT / "pyscripts").is_dir()


def installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def requirements(extras: list[str]) -> list[str]:
    if IS_CHECKOUT:
        import tomllib

        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        return [*project["dependencies"], *(one for extra in extras for one in project["optional-dependencies"][extra])]
    package = installed(PROJECT)
    if not package:
        sys.exit(f"Error: {sys.executable} lacks {PROJECT}. Install its wheel or git URL there with pip.")
    entries = (entry.partition(";") for entry in package.requires or [])
    return [name.strip() for name, _, marker in entries if not marker or any(extra in marker for extra in extras)]


def is_satisfied(text: str) -> bool:
    if not installed("packaging"):  # onnxruntime brings it
        return False
    from packaging.requirements import Requirement

    requirement = Requirement(text)
    package = installed(requirement.name)
    return package is not None and requirement.specifier.contains(package.version, prereleases=True)


def checkout_is_installed() -> bool:
    package = installed(PROJECT)
    origin = json.loads((package and package.read_text("direct_url.json")) or "{}")
    return origin.get("url") == ROOT.as_uri() and bool(origin.get("dir_info", {}).get("editable"))


def pip_arguments(extras: list[str]) -> list[str]:
    missing = [text for text in requirements(extras) if not is_satisfied(text)]
    return missing + (["--editable", str(ROOT)] if IS_CHECKOUT and not checkout_is_installed() else [])


def check_build_tools() -> None:
    """kenlm comes as source."""
    if not shutil.which(shlex.split(os.environ.get("CXX") or "c++")[0]):
        sys.exit("Error: a C++ compiler is needed. Install one: sudo apt install g++ (macOS: xcode-select --install)")
    if not shutil.which("make"):
        sys.exit("Error: make is needed. Install it: sudo apt install make (macOS: xcode-select --install)")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("Error: Python's C headers are needed. Install them: sudo apt install python3-dev")


def main(extras: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything has checked the version)
        sys.exit("Error: the active environment's Python is older than 3.11. Deactivate it, and run this again.")
    if not pip_arguments(extras):
        return
    with (ROOT / ".venv.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be installing
        arguments = pip_arguments(extras)
        if not arguments:
            return
        if not installed("kenlm"):
            check_build_tools()
        if not installed("pip"):
            subprocess.run([sys.executable, "-m", "ensurepip"], stdout=sys.stderr, check=False)
        print(f"Installing into {sys.prefix}, which can take some minutes: {' '.join(arguments)}", file=sys.stderr)
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            sys.exit("Error: pip failed, as shown above. With no network here, first run ./run.sh --setup-only true.")


if __name__ == "__main__":
    main(sys.argv[1:])
