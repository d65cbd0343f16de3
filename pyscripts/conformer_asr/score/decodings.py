"""Decode folders, and whether their scores still hold."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import MISSING, content_digest, read_json
from conformer_asr.data.datadir import data_digest, marks_of
from conformer_asr.score.rates import SCORE_FILE, Score, read_score

DECODE_FILE = "decode.json"
DEFAULT = "default"
_SYSTEMS = ("PyTorch", "ONNX float", "ONNX int8")


class Decoding(NamedTuple):
    folder: Path
    about: dict[str, Any]  # the content of DECODE_FILE

    @property
    def data_dir(self) -> Path:
        return Path(self.folder, self.about["data"]).resolve()

    @property
    def set_name(self) -> str:
        return self.data_dir.name

    @property
    def set_title(self) -> str:
        return self.set_name + "".join(f" ({mark.replace('_', '-')})" for mark in marks_of(self.data_dir))

    @property
    def name(self) -> str:
        """What follows decode_SET in the folder's name."""
        stem = f"decode_{self.set_name}"
        if self.folder.name == f"{stem}_{DEFAULT}":  # must not pass for the default decoding
            return self.folder.name
        return DEFAULT if self.folder.name == stem else self.folder.name.removeprefix(f"{stem}_")


class Scored(NamedTuple):
    decoding: Decoding
    score: Score


def decodings_of(experiment: Experiment) -> list[Decoding]:
    """By set. Each set has its default decoding first, and the exported models last."""

    def place(one: Decoding) -> tuple[object, ...]:
        system = (*_SYSTEMS, one.about["system"]).index(one.about["system"])
        return one.set_name, one.data_dir, system, one.name != DEFAULT, one.name != "nolm", one.name

    records = experiment.folder.glob(f"decode_*/{DECODE_FILE}")
    return sorted((Decoding(path.parent, read_json(path)) for path in records), key=place)


class Checker:
    """Reads each data directory once, however many decodings it has."""

    def __init__(self) -> None:
        self._data: dict[Path, tuple[str, str]] = {}

    def fault(self, decoding: Decoding, origins: Collection[str] | None) -> str:
        """Why its score does not hold, if so. `origins` is None where the model is not known."""
        audio, reference = self._digests(decoding.data_dir)
        score = read_json(decoding.folder / SCORE_FILE)
        if origins is not None and decoding.about["origin"] not in origins:
            return "the model or the search has changed since decoding"
        if decoding.about["audio"] != audio:
            return "the audio has changed or moved since decoding"
        if not score:
            return "scoring has not finished"
        if [score["reference"], score["hypothesis"]] != [reference, content_digest(decoding.folder / "text")]:
            return "the references or the hypotheses have changed since scoring"
        return ""

    def sift(self, experiment: Experiment) -> tuple[list[Scored], dict[Path, str]]:
        """The current decodings, and the faults of the others."""
        origins = experiment.current_origins()
        checked = [(one, self.fault(one, origins)) for one in decodings_of(experiment)]
        current = [Scored(one, read_score(one.folder)) for one, fault in checked if not fault]
        return current, {one.folder: fault for one, fault in checked if fault}

    def _digests(self, data_dir: Path) -> tuple[str, str]:
        if data_dir not in self._data:
            try:
                audio = data_digest(data_dir)
            except (UserError, FileNotFoundError):
                audio = MISSING
            self._data[data_dir] = audio, content_digest(data_dir / "text")
        return self._data[data_dir]


def left_out(faults: Iterable[tuple[str, str]]) -> list[str]:
    """A sentence for each fault, from (name, fault) pairs."""
    names: dict[str, list[str]] = {}
    for name, fault in faults:
        names.setdefault(fault, []).append(name)
    return [f"Left out, because {fault}: {', '.join(group)}." for fault, group in names.items()]
