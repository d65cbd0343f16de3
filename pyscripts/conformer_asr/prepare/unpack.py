"""Unpacks .tar.gz archives."""

import subprocess
from pathlib import Path

from conformer_asr.base.errors import UserError


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with archive.open("rb") as file:
        command = ["tar", "--no-same-owner", "-xzf", "-"]
        result = subprocess.run(command, stdin=file, cwd=folder, capture_output=True, check=False)
    if result.returncode:
        raise UserError(f"Cannot unpack {archive}: {result.stderr.decode(errors='replace').strip()[-300:]}.")
