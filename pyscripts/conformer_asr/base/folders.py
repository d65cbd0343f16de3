"""Lists the files of a user's folder."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk_files(folder: Path) -> Iterator[str]:
    """All files in a fixed order, but for hidden ones such as the ._ twins that macOS leaves."""

    def fail(error: OSError) -> None:
        if error.filename != str(folder) or folder.exists():
            raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real = Path(os.path.realpath(parent))
        loops = [name for name in folders if real.is_relative_to((real / name).resolve())]
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in loops)
        yield from (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
