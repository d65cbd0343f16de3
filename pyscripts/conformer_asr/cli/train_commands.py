"""The commands behind steps/train.sh."""

import sys
from contextlib import ExitStack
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
    minutes: float | None = None,
    ngpu: int | None = None,
    num_nodes: int = 1,
    check_only: bool = False,
) -> None:
    """Trains. With --check-only true it prints the GPUs that each node needs, or nothing if the model is trained."""
    from conformer_asr.base.config import FbankConfig
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.features.experiment_sounds import sounds_setup
    from conformer_asr.features.store import FeatureStore
    from conformer_asr.recipe.training_setup import data_setup, load_train_config, settings_setup
    from conformer_asr.train import torchrun
    from conformer_asr.train.machines import choose_machines

    with ExitStack() as stack:
        if torchrun.is_rank():
            stack.enter_context(torchrun.reporting_to_command())
        machines = choose_machines(device, ngpu, num_nodes)
        settings = load_train_config(config, epochs, minutes)
        fbank = FbankConfig.load(fbank_config)
        train_store = FeatureStore(train_dir, fbank, arks=settings.augment.uses_arks)
        dev_store = FeatureStore(dev_dir, fbank)
        setup = settings_setup(settings, train_store.config, seed) | data_setup(train_store, lang)
        experiment = Experiment(exp)
        setup |= sounds_setup(settings.augment, experiment)
        if check_only:
            experiment.refuse_changed_setup(setup)
            if experiment.weights.exists():
                print(f"{experiment.weights} is trained already", file=sys.stderr)
            else:
                print(machines.gpus)
            return

        from conformer_asr.model.hardware import choose_device

        chosen = choose_device(machines.device, machines.gpus)
        if machines.processes * machines.nodes > 1 and not torchrun.is_rank():
            torchrun.run_ranks([sys.executable, "-P", "-m", "conformer_asr", *sys.argv[1:]], machines)
            return

        from conformer_asr.train.ranks import Ranks, joined_ranks
        from conformer_asr.train.run import train_experiment

        ranks = stack.enter_context(joined_ranks(chosen)) if torchrun.is_rank() else Ranks(chosen)
        train_experiment(experiment, train_store, dev_store, lang, settings, setup=setup, ranks=ranks)


COMMANDS = (train,)
