"""The files of an experiment folder, and the records that stages leave in it."""

import os
from pathlib import Path
from typing import Any, NoReturn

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


class Experiment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.setup = folder / "setup.json"
        self.train_config = folder / "train.yaml"
        self.lang = folder / "lang"
        self.checkpoints = folder / "checkpoints"
        self.weights = folder / "model.safetensors"
        self.card = folder / "model.json"
        self.search = folder / "search.json"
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

    def load_search(self) -> tuple[SearchConfig, Path]:
        """The tuned search, and the LM that it was tuned with."""
        record = read_json(self.search)
        if not record:
            raise UserError(f"{self.folder} has no tuned search. Run steps/tune_search.sh (stage 5).")
        lm = self.folder / record["lm"]
        if record["inputs"] != self.tuning_inputs(lm):
            raise UserError(f"The model or {lm} has changed since tuning. Rerun steps/tune_search.sh (stage 5).")
        return SearchConfig.parse(record["search"], self.search), lm

    def save_search(self, search: SearchConfig, lm: Path) -> None:
        relative = os.path.relpath(lm.resolve(), self.folder.resolve())
        write_json(self.search, {"search": search.as_dict(), "lm": relative, "inputs": self.tuning_inputs(lm)})

    def tuning_inputs(self, lm: Path) -> dict[str, str]:
        return {"model": content_digest(self.weights), "lm": content_digest(lm)}

    def load_card(self) -> ModelCard:
        if not self.weights.exists():
            raise UserError(f"{self.folder} holds no trained model. Run stage 4.")
        return ModelCard.parse(read_versioned(self.card, MODEL_FORMAT), self.card)


def read_versioned(path: Path, supported: int) -> dict[str, Any]:
    record = read_json(path)
    if not record:
        raise UserError(f"{path} is missing.")
    if record.get("format_version") != supported:
        raise UserError(
            f"{path} has format version {record.get('format_version')}, but this release reads {supported}. "
            "Upgrade conformer-asr."
        )
    return record
