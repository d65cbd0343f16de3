"""`conformer-asr init`: copies the recipe out of the installed package."""

import shutil
import sys
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_lines

_ENTRIES = ("run.sh", "path.sh", "conf", "docs", "local", "steps", "utils")
_PACKAGE = Path(__file__).parents[1]


def init_recipe(folder: Path) -> None:
    packaged = _PACKAGE / "template"
    source = packaged if packaged.is_dir() else _PACKAGE.parents[1]  # an editable install has the checkout instead
    if taken := [name for name in _ENTRIES if (folder / name).exists()]:
        raise UserError(f"{folder} already has {', '.join(taken)}. Name a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _ENTRIES:
        if (source / name).is_dir():
            shutil.copytree(source / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source / name, folder / name)
    write_lines(folder / ".python", [sys.executable])  # path.sh finds this environment by it
