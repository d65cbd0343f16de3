"""Defaults that a release has retuned. A tag that was trained with the earlier values goes on with those."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json
from conformer_asr.base.settings import differences
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.text.vocabulary import TOKENIZER_SETTINGS_FILE

# Each changed key, with its earlier and its present value.
_RETUNED = {
    "conf/train/tiny.yaml": {
        "optimizer.learning_rate": (0.006, 0.009),
        "optimizer.momentum": (0.95, 0.8),
        "batch_seconds": (30, 60),
    },
    "conf/train/small.yaml": {
        "model.ffn_dim": (576, 384),
        "model.decoder_layers": (2, 1),
        "model.attention_decay": (0.0, 1.0),
        "model.frontend_channels": (32, 16),
        "optimizer.learning_rate": (0.004, 0.006),
        "optimizer.momentum": (0.95, 0.85),
        "optimizer.weight_decay": (0.05, 0.1),
        "spec_augment.frequency_width": (20, 10),
        "spec_augment.time_width": (20, 10),
        "spec_augment.time_warp": (0.0, 0.2),
        "spec_augment.frequency_warp": (0.0, 2.5),
        "spec_augment.equaliser": (0.0, 0.7),
    },
}
_RETUNED_NBPE = {"librispeech": (200, 80)}


def was_trained_before_retuning(experiment: Experiment, preset: Path) -> bool:
    """False if the user has edited the preset too."""
    changes = _RETUNED.get(preset.as_posix())
    if not changes or not experiment.has_training():
        return False
    recorded, present = read_json(experiment.setup).get("train", {}), TrainConfig.load(preset).as_dict()
    differing = set(differences(recorded, present)) - {"epochs", "minutes"}  # which options may have set
    return differing == changes.keys() and all(
        (_value(recorded, key), _value(present, key)) == values for key, values in changes.items()
    )


def default_nbpe(experiment: Experiment, corpus: str, present: int) -> int:
    trained: int = read_json(experiment.lang / TOKENIZER_SETTINGS_FILE).get("nbpe", present)
    return trained if experiment.has_training() and _RETUNED_NBPE.get(corpus) == (trained, present) else present


def _value(settings: dict[str, Any], dotted: str) -> Any:
    return reduce(getitem, dotted.split("."), settings)
