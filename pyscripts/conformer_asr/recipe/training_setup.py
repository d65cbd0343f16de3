"""All that decides what a training run gives. The trainer records it, and run.sh checks it before any stage."""

from pathlib import Path
from typing import Any

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import content_digest
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.features.store import FeatureStore


def refuse_two_budgets(epochs: object, minutes: object) -> None:
    if epochs is not None and minutes is not None:
        raise UserError("--epochs and --minutes each set the length of training. Give one of the two.")


def load_train_config(path: Path, epochs: int | None, minutes: float | None = None) -> TrainConfig:
    """Either option replaces the file's budget, of whichever kind."""
    refuse_two_budgets(epochs, minutes)
    config = TrainConfig.load(path)
    if epochs is not None:
        return TrainConfig.parse({**config.as_dict(), "epochs": epochs, "minutes": None}, "--epochs")
    return config if minutes is None else TrainConfig.parse({**config.as_dict(), "minutes": minutes}, "--minutes")


def settings_setup(config: TrainConfig, fbank: FbankConfig, seed: int) -> dict[str, Any]:
    return {"train": config.as_dict(), "fbank": fbank.as_dict(), "seed": seed}


def data_setup(store: FeatureStore, lang: Path) -> dict[str, Any]:
    return {
        "audio": store.audio_content_digest(),
        "transcripts": content_digest(store.data_dir / "text"),
        "tokens": content_digest(lang / "tokens.txt"),
    }
