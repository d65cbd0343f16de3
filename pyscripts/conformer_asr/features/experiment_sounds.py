"""The noises and rooms of an experiment."""

from contextlib import ExitStack

from conformer_asr.base.augment_config import AugmentConfig
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import read_json
from conformer_asr.features.audio_index import AudioIndex
from conformer_asr.features.corruption import Corruption
from conformer_asr.features.index import FeatureIndex
from conformer_asr.features.sounds import SoundFolder, audio_files
from conformer_asr.features.store import FeatureStore


def sounds_setup(config: AugmentConfig, experiment: Experiment) -> dict[str, str | None]:
    """Checks the folders, and gives their part of the setup. A finished model no longer needs them."""
    setup = {}
    for key, folder in config.folders().items():
        name = f"the audio in augment.{key}"
        if experiment.weights.exists() and not audio_files(folder):
            setup[name] = read_json(experiment.setup).get(name)
        else:
            setup[name] = _open(config, key, experiment).content_digest()
    return setup


def open_index(
    store: FeatureStore, files: ExitStack, config: AugmentConfig, experiment: Experiment, *, checked: bool = False
) -> FeatureIndex:
    """Of the store's arks, or else of its audio with the experiment's sounds."""
    if store.arks:
        return FeatureIndex(store, files, checked=checked)
    corruption = Corruption(config, {key: _open(config, key, experiment) for key in config.folders()})
    return AudioIndex(store, files, corruption, checked=checked)


def _open(config: AugmentConfig, key: str, experiment: Experiment) -> SoundFolder:
    return SoundFolder(config.folders()[key], f"augment.{key}", experiment.folder / f".{key}.json")
