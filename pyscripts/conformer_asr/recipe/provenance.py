"""EXP/runs/: for each run that did any work, its command, settings, commit and package versions."""

import json
import platform
import shlex
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any

from conformer_asr.base.outputs import read_json, write_json
from conformer_asr.recipe.plan import Plan

_CHECKOUT = Path(__file__).parents[3]


def record_stage(plan: Plan, number: int) -> None:
    started = datetime.fromtimestamp(plan.started / 1e9).astimezone()
    path = plan.experiment.folder / "runs" / f"{started:%Y-%m-%d_%H-%M-%S.%f}.json"
    earlier = read_json(path)
    settings = {name: str(value) for name, value in plan.shell_variables(number).items()}
    configs = {"decode": plan.decode_config, "export": plan.export_config}
    configs |= {"fbank": plan.fbank, "train": plan.train_config} if number else {}
    record = {
        "command": shlex.join(["./run.sh", *plan.arguments]),
        "called_in": plan.caller_dir,
        "started": started.isoformat(timespec="seconds"),
        "stages_begun": [*earlier.get("stages_begun", []), number],
        "options": settings,
        "settings": {name: config.as_dict() for name, config in configs.items()},
        "software": earlier.get("software") or _software(),
    }
    write_json(path, record)


def _software() -> dict[str, Any]:
    from importlib import metadata

    # The first of two with one name is the one that Python imports.
    packages = {one.name.lower(): one for one in reversed(list(metadata.distributions())) if one.name}
    origin = json.loads(metadata.distribution("conformer-asr").read_text("direct_url.json") or "{}")
    return {
        "commit": _commit(_CHECKOUT) or origin.get("vcs_info", {}).get("commit_id"),
        "recipe_commit": _commit(Path.cwd()),
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "packages": {name: packages[name].version for name in sorted(packages)},
    }


def _commit(folder: Path) -> str | None:
    """It ends in -dirty if tracked files have been edited."""
    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout.strip() or None
