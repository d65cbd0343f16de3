"""Stage 4: from features and tokens to an averaged model in an experiment folder."""

import logging
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import yaml
from tqdm.contrib.logging import logging_redirect_tqdm

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.experiment import Experiment, ModelCard
from conformer_asr.base.outputs import atomic_path, locked, write_bytes, write_json, write_lines
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.features.archive import read_cmvn
from conformer_asr.features.experiment_sounds import open_index
from conformer_asr.features.store import CMVN_FILE, FeatureStore
from conformer_asr.model.hardware import is_out_of_memory
from conformer_asr.model.network import Network
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.train.checkpoints import Checkpoints, save_tensors
from conformer_asr.train.examples import Examples, at_original_speed, load_examples, split_usable
from conformer_asr.train.joining import longest_input
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.points import log
from conformer_asr.train.ranks import Ranks
from conformer_asr.train.trainer import Trainer
from conformer_asr.train.watcher import Watcher

MIN_LIMIT_SECONDS = 2  # audio longer than any in training is cut at pauses, which takes this much to look in


def train_experiment(
    experiment: Experiment,
    train: FeatureStore,
    dev: FeatureStore,
    lang: Path,
    config: TrainConfig,
    *,
    setup: dict[str, Any],
    ranks: Ranks,
) -> None:
    """Starts or resumes the training that `setup` describes. Every rank calls this, and only the leader writes."""
    with ExitStack() as files:
        files.enter_context(_explaining_memory())
        if ranks.is_leader:
            files.enter_context(locked(experiment.folder / ".train.lock", wait=False))
            files.enter_context(_logging_to(experiment.folder / "train.log"))
            experiment.refuse_changed_setup(setup)
        else:
            log.disabled = True
        if ranks.from_leader(experiment.weights.exists):
            log.info(f"{experiment.weights} is trained already")
            return
        started = time.monotonic()

        tokenizer = Tokenizer(lang)
        frames_per_second = train.config.frames_per_second

        def usable(store: FeatureStore, name: str, *, allow_pinyin: bool) -> Examples:
            index = open_index(store, files, config.augment, experiment, checked=not ranks.is_leader)
            loaded = load_examples(index, store.data_dir / "text", tokenizer, allow_pinyin=allow_pinyin)
            if name == "train" and not config.augment.speed_perturbation:
                loaded = at_original_speed(loaded)
            examples, excluded = split_usable(
                loaded, int(config.max_utterance_seconds * frames_per_second), config.model.subsampling
            )
            ranks.from_leader(lambda: _list_excluded(excluded, len(loaded), experiment, name))
            return examples

        train_examples = usable(train, "train", allow_pinyin=config.loss.pinyin_weight > 0)
        dev_examples = usable(dev, "dev", allow_pinyin=False)
        if ranks.is_leader and not experiment.has_training():
            with atomic_path(experiment.lang) as partial:
                shutil.copytree(lang, partial)
            write_bytes(experiment.folder / CMVN_FILE, (train.folder / CMVN_FILE).read_bytes())
            write_lines(experiment.train_config, yaml.safe_dump(config.as_dict(), sort_keys=False).splitlines())
            write_json(experiment.setup, setup)

        torch.manual_seed(setup["seed"])
        torch.set_flush_denormal(True)  # confident CTC posteriors underflow, and denormals are slow
        network = Network(config.model, train.config.dim, len(tokenizer.vocabulary))
        mean, deviation = ranks.from_leader(lambda: read_cmvn(experiment.folder / CMVN_FILE))
        network.encoder.frontend.mean.copy_(torch.from_numpy(mean))
        network.encoder.frontend.scale.copy_(torch.from_numpy(1 / deviation))
        trainer = Trainer(JointLoss(network, config.loss, train_examples.pinyin_size), config, train.config, ranks)
        # Until now there was nothing to save, so SIGTERM simply ended the process.
        signal.signal(signal.SIGTERM, lambda *_: trainer.request_stop())
        log.info(
            f"Training {sum(weight.numel() for weight in network.parameters()) / 1e6:.2f}M parameters on "
            f"{len(train_examples)} utterances: {ranks.device.type}, {trainer.precision}, "
            f"{f'{ranks.count} ranks of ' if ranks.count > 1 else ''}{torch.get_num_threads()} threads"
            f"{', with the pinyin loss' if train_examples.pinyin_size else ''}"
        )
        # Earlier weights, from before the learning rate has fallen, make the mean worse than the last alone.
        kept_epochs = 1 if config.minutes else min(config.average_epochs, max(1, config.epochs // 5))
        checkpoints = Checkpoints(experiment.checkpoints, kept_epochs)
        watcher = files.enter_context(closing(Watcher(experiment.folder, config))) if ranks.is_leader else None
        progress = trainer.fit(train_examples, dev_examples, checkpoints, setup["seed"], watcher)

        if watcher:
            watcher.draw()
        if ranks.is_leader:
            seen = longest_input(train_examples, config, train.config, setup["seed"], progress.epoch - 1)
            longest = max(int(MIN_LIMIT_SECONDS * frames_per_second), seen)
            write_json(experiment.card, ModelCard(model=config.model, fbank=train.config, max_frames=longest).as_dict())
            save_tensors(experiment.weights, checkpoints.average(progress.late_weights))
            averaged = ", ".join(path.stem for path in checkpoints.averaged(progress.late_weights))
            log.info(f"Wrote {experiment.weights}, the mean of {averaged}, in {time.monotonic() - started:.0f} s")


def _list_excluded(excluded: list[str], total: int, experiment: Experiment, name: str) -> None:
    listing = experiment.folder / f"excluded_{name}.txt"
    write_lines(listing, excluded)
    if len(excluded) == total:
        raise_problems(f"No {name} utterance is usable:", excluded or ["The set is empty."])
    if excluded:
        log.warning(f"Excluded {len(excluded)} of {total} {name} utterances, listed in {listing}")


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            "Training ran out of memory outside any batch. Free the device or ask for more memory, and run the same "
            "command to resume; or choose a smaller --train-config and a new --tag."
        ) from None


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    file = logging.FileHandler(path, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.raiseExceptions = False  # on a full disk, the next checkpoint gives the error
    log.setLevel(logging.DEBUG)
    log.handlers = [file, logging.StreamHandler(sys.stdout)]
    try:
        with logging_redirect_tqdm([log]):
            for screen in set(log.handlers) - {file}:
                screen.setLevel(logging.INFO)
            yield
    finally:
        log.handlers = []
        with suppress(OSError):
            file.close()
