"""The commands behind steps/train.sh."""

from pathlib import Path


def train(
    train_dir: Path,
    dev_dir: Path,
    lang: Path,
    exp: Path,
    *,
    config: Path,
    fbank_config: Path,
    seed: int,
    device: str,
    epochs: int | None = None,
) -> None:
    from conformer_asr.base.config import FbankConfig
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.features.store import FeatureStore
    from conformer_asr.recipe.training_setup import data_setup, load_train_config, settings_setup
    from conformer_asr.train.run import train_experiment

    settings = load_train_config(config, epochs)
    fbank = FbankConfig.load(fbank_config)
    train_store, dev_store = FeatureStore(train_dir, fbank), FeatureStore(dev_dir, fbank)
    setup = settings_setup(settings, train_store.config, seed) | data_setup(train_store, lang)
    train_experiment(Experiment(exp), train_store, dev_store, lang, settings, setup=setup, device_name=device)


COMMANDS = (train,)
