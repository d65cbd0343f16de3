"""All that decides what a training run gives. The trainer records it, and run.sh checks it before any stage."""

from pathlib import Path
from typing import Any

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.outputs import content_digest
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.features.store import FeatureStore


def load_train_config(path: Path, epochs: int | None) -> TrainConfig:
    config = TrainConfig.load(path)
    return config if epochs is None else TrainConfig.parse({**config.as_dict(), "epochs": epochs}, "--epochs")


def settings_setup(config: TrainConfig, fbank: FbankConfig, seed: int) -> dict[str, Any]:
    return {"train": config.as_dict(), "fbank": fbank.as_dict(), "seed": seed}


def data_setup(store: FeatureStore, lang: Path) -> dict[str, Any]:
    return {
        "audio": store.audio_content_digest(),
        "transcripts": content_digest(store.data_dir / "text"),
        "tokens": content_digest(lang / "tokens.txt"),
    }
