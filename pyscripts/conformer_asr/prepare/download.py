"""Resumable, checksummed downloads of corpus archives."""

import hashlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import locked, partial_path, publish, remove
from conformer_asr.prepare.unpack import unpack

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20
_BY_HAND = "Run the same command to resume, or fetch the corpus yourself and pass --corpus-dir."


def fetch_corpus(url: str, member: str, destination: Path, md5: str | None = None, md5_list: str | None = None) -> None:
    """Makes `destination` the folder of the archive that matches the pattern `member`, unless it is there already."""
    with locked(destination.parent / ".lock", wait=True):
        if destination.exists():
            return
        name = url.rpartition("/")[2]
        expected = _listed_md5(md5_list, name) if md5_list else md5
        archive = destination.parent / f"{name}.part"
        _download(url, archive)
        work = partial_path(destination)
        remove(work)
        if expected and (actual := _md5(archive)) != expected:
            archive.rename(kept := archive.with_suffix(".bad"))
            raise UserError(
                f"{url} has MD5 {actual}, but its publisher gives {expected}. It is kept as {kept}. "
                "Run the same command to download it afresh."
            )
        try:
            unpack(archive, work)
        except UserError as error:
            remove(work)
            raise UserError(f"{error} If the disk is not full, delete that file and run the same command.") from None
        folders = list(work.glob(member))
        if len(folders) != 1:
            raise UserError(f"{url} does not hold the folder {member}. Check the url in conf/corpus/.")
        publish(folders[0], destination)
        remove(work)
        archive.unlink()


def _download(url: str, path: Path) -> None:
    for _ in range(_ATTEMPTS):
        try:
            _download_rest(url, path)
            return
        except (OSError, HTTPException) as error:
            failure = error
    raise UserError(f"Cannot download {url}: {failure}. {_BY_HAND}")


def _download_rest(url: str, path: Path) -> None:
    have = path.stat().st_size if path.exists() else 0
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left to fetch
        raise
    with response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            have = 0  # this server cannot resume
        total = None if response.length is None else have + response.length
        print(f"{'Resuming' if have else 'Downloading'} {url}")
        with (
            path.open("ab" if have else "wb") as file,
            tqdm(total=total, initial=have, unit="B", unit_scale=True, disable=None) as bar,
        ):
            while chunk := response.read(_CHUNK_BYTES):
                bar.update(file.write(chunk))
    if total is not None and path.stat().st_size < total:
        raise ConnectionError("the connection closed early")


def _listed_md5(list_url: str, name: str) -> str:
    try:
        with urlopen(list_url, timeout=_TIMEOUT_SECONDS) as response:
            rows = [line.split() for line in response.read().decode(errors="replace").splitlines()]
    except OSError as error:
        raise UserError(f"Cannot download {list_url}: {error}. {_BY_HAND}") from None
    sums = {row[1].lstrip("*"): row[0] for row in rows if len(row) == 2}
    if name not in sums:
        raise UserError(f"The publisher has no {name}. It lists: {', '.join(sorted(sums))}.")
    return sums[name]


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
