"""The files of an experiment folder, and the records that stages leave in it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from conformer_asr.base.config import FbankConfig, SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.base.outputs import content_digest, digest, read_json, write_json
from conformer_asr.base.settings import Settings, differences

MODEL_FORMAT = 1


class ModelCard(Settings):
    """What is needed, beside the weights and the tokens, to run a trained model."""

    format_version: int = MODEL_FORMAT
    model: ModelConfig
    fbank: FbankConfig
    max_frames: int  # the longest input that it is given in one piece


class Tuned(NamedTuple):
    """A search, and the files that it fuses."""

    search: SearchConfig
    lm: Path | None = None
    hotwords: Path | None = None
    neural_lm: Path | None = None  # a folder

    def files(self) -> dict[str, Path]:
        return {name: path for name in self._fields[1:] if (path := getattr(self, name))}


class Experiment:
    def __init__(self, folder: Path, decode_name: str = "") -> None:
        """A named decoding has a tuned search of its own, beside the default one."""
        self.folder = folder
        self.suffix = f"_{decode_name}" if decode_name else ""
        self.setup = folder / "setup.json"
        self.train_config = folder / "train.yaml"
        self.lang = folder / "lang"
        self.checkpoints = folder / "checkpoints"
        self.weights = folder / "model.safetensors"
        self.card = folder / "model.json"
        self.search = folder / f"search{self.suffix}.json"
        self.tuning = folder / f"tuning{self.suffix}.tsv"
        self.results = folder / "RESULTS.md"

    def has_training(self) -> bool:
        return self.weights.exists() or any(self.checkpoints.glob("[!.]*.safetensors"))

    def refuse_changed_setup(self, setup: dict[str, Any]) -> None:
        """Compares the entries of `setup` with those that the training here began with."""
        if not self.has_training():
            return
        recorded = read_json(self.setup)
        if changed := differences({key: recorded.get(key) for key in setup}, setup):
            self.refuse(changed)

    def refuse(self, changed: list[str]) -> NoReturn:
        message = (
            f"{self.folder} holds a model trained with a different setup (changed: {', '.join(changed)}). "
            "It is never overwritten: choose a new --tag."
        )
        if all(name.startswith("train.") for name in changed):
            message += f" To go on with it as it was trained, pass --train-config {self.train_config}."
        raise UserError(message)

    def tuned_digest(self) -> str:
        """Identifies the weights together with their tuned search and its LM."""
        return digest([content_digest(self.weights), content_digest(self.search)])

    def current_origins(self) -> set[str]:
        """The tuned digests of the default and the named decodings, whose inputs have not changed since."""
        names = ["", *(path.stem.removeprefix("search_") for path in self.folder.glob("search_*.json"))]
        decodings = (Experiment(self.folder, name) for name in names)
        tuned = (one for one in decodings if "inputs" in read_json(one.search))
        return {one.tuned_digest() for one in tuned if not one._changed_since_tuning()}

    def load_search(self) -> Tuned:
        if not self.search.exists():
            raise UserError(f"{self.folder} has no {self.search.name}. Run steps/tune_search.sh (stage 5).")
        if changed := self._changed_since_tuning():
            raise UserError(f"{changed[0]} has changed since tuning. Rerun steps/tune_search.sh (stage 5).")
        return self._tuned()

    def variants(self) -> dict[str, SearchConfig]:
        """Other points of the tuning that are decoded too, by the ends of their folders' names."""
        variants = read_json(self.search).get("variants", {})
        return {name: SearchConfig.parse(values, self.search) for name, values in variants.items()}

    def save_search(self, tuned: Tuned, variants: Mapping[str, SearchConfig]) -> None:
        record: dict[str, Any] = {"search": tuned.search.as_dict()}
        record |= {name: os.path.relpath(path.resolve(), self.folder.resolve()) for name, path in tuned.files().items()}
        record["inputs"] = {name: _digest_of(path) for name, path in self._tuning_inputs(tuned).items()}
        write_json(self.search, record | {"variants": {name: one.as_dict() for name, one in variants.items()}})

    def _tuned(self) -> Tuned:
        record = read_json(self.search)
        files = {name: self.folder / record[name] for name in Tuned._fields[1:] if name in record}
        return Tuned(SearchConfig.parse(record["search"], self.search), **files)

    def _tuning_inputs(self, tuned: Tuned) -> dict[str, Path]:
        return {"model": self.weights} | tuned.files()

    def _changed_since_tuning(self) -> list[Path]:
        recorded = read_json(self.search)["inputs"]
        return [path for name, path in self._tuning_inputs(self._tuned()).items() if recorded[name] != _digest_of(path)]

    def load_card(self) -> ModelCard:
        if not self.weights.exists():
            raise UserError(f"{self.folder} holds no trained model. Run stage 4.")
        return ModelCard.parse(read_versioned(self.card, MODEL_FORMAT), self.card)


def _digest_of(path: Path) -> str:
    return digest(list(map(content_digest, sorted(path.glob("[!.]*"))))) if path.is_dir() else content_digest(path)


def read_versioned(path: Path, supported: int, oldest: int | None = None) -> dict[str, Any]:
    record = read_json(path)
    if not record:
        raise UserError(f"{path} is missing.")
    if record.get("format_version") not in range(oldest or supported, supported + 1):
        raise UserError(
            f"{path} has format version {record.get('format_version')}, but this release reads {supported}. "
            "Upgrade conformer-asr."
        )
    return record
