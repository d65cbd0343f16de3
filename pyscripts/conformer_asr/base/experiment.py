"""The files of an experiment folder, and the records that stages leave in it."""

from pathlib import Path
from typing import Any

from conformer_asr.base.config import FbankConfig, ModelConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import read_json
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
            raise UserError(
                f"{self.folder} holds a model trained with a different setup (changed: {', '.join(changed)}). "
                "It is never overwritten: choose a new --tag."
            )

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
