"""Presets that a release has retuned. A tag that was trained with the earlier values goes on with those."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json
from conformer_asr.base.settings import differences
from conformer_asr.base.train_config import TrainConfig

# Each changed key, with its earlier and its present value.
_RETUNED = {
    "conf/train/tiny.yaml": {
        "optimizer.learning_rate": (0.006, 0.009),
        "optimizer.momentum": (0.95, 0.8),
        "batch_seconds": (30, 60),
    },
}


def was_trained_before_retuning(experiment: Experiment, preset: Path) -> bool:
    """False if the user has edited the preset too."""
    changes = _RETUNED.get(preset.as_posix())
    if not changes or not experiment.has_training():
        return False
    recorded, present = read_json(experiment.setup).get("train", {}), TrainConfig.load(preset).as_dict()
    differing = set(differences(recorded, present)) - {"epochs"}  # which options may have set
    return differing == changes.keys() and all(
        (_value(recorded, key), _value(present, key)) == values for key, values in changes.items()
    )


def _value(settings: dict[str, Any], dotted: str) -> Any:
    return reduce(getitem, dotted.split("."), settings)
