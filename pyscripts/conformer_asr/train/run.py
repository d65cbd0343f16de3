"""Stage 4: from features and tokens to an averaged model in an experiment folder."""

import logging
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from tqdm.contrib.logging import logging_redirect_tqdm

from conformer_asr.base.config import TrainConfig
from conformer_asr.base.errors import raise_problems
from conformer_asr.base.experiment import Experiment, ModelCard
from conformer_asr.base.outputs import atomic_path, locked, write_bytes, write_json, write_lines
from conformer_asr.data.tables import read_table
from conformer_asr.features.archive import read_cmvn
from conformer_asr.features.store import CMVN_FILE, FeatureStore
from conformer_asr.model.hardware import choose_device
from conformer_asr.model.network import Network
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.train.checkpoints import Checkpoints, save_tensors
from conformer_asr.train.examples import Example, PinyinTargets, is_mostly_chinese, load_examples, split_usable
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.trainer import Trainer, log

MIN_LIMIT_SECONDS = 2  # audio longer than any in training is cut at pauses, which takes this much to look in


def train_experiment(
    experiment: Experiment,
    train: FeatureStore,
    dev: FeatureStore,
    lang: Path,
    config: TrainConfig,
    *,
    setup: dict[str, Any],
    device_name: str,
) -> None:
    """Starts or resumes the training that `setup` describes."""
    with ExitStack() as files:
        files.enter_context(locked(experiment.folder / ".train.lock", wait=False))
        files.enter_context(_logging_to(experiment.folder / "train.log"))
        experiment.refuse_changed_setup(setup)
        if experiment.weights.exists():
            print(f"{experiment.weights} is trained already")
            return
        device = choose_device(device_name)
        started = time.monotonic()

        tokenizer = Tokenizer(lang)
        transcripts = set(read_table(train.data_dir / "text").values())
        pinyin = PinyinTargets(transcripts) if config.loss.pinyin_weight and is_mostly_chinese(transcripts) else None
        frames_per_second = train.config.frames_per_second
        max_frames = int(config.max_utterance_seconds * frames_per_second)
        train_examples = _usable(load_examples(train, files, tokenizer, pinyin), max_frames, experiment, "train")
        dev_examples = _usable(load_examples(dev, files, tokenizer), max_frames, experiment, "dev")
        if not experiment.has_training():
            with atomic_path(experiment.lang) as partial:
                shutil.copytree(lang, partial)
            write_bytes(experiment.folder / CMVN_FILE, (train.folder / CMVN_FILE).read_bytes())
            write_lines(experiment.train_config, yaml.safe_dump(config.as_dict(), sort_keys=False).splitlines())
            write_json(experiment.setup, setup)

        torch.manual_seed(setup["seed"])
        torch.set_flush_denormal(True)  # confident CTC posteriors underflow, and denormals are slow
        network = Network(config.model, train.config.dim, len(tokenizer.vocabulary))
        mean, deviation = read_cmvn(experiment.folder / CMVN_FILE)
        network.encoder.frontend.mean.copy_(torch.from_numpy(mean))
        network.encoder.frontend.scale.copy_(torch.from_numpy(1 / deviation))
        trainer = Trainer(JointLoss(network, config.loss, pinyin.size if pinyin else 0), config, train.config, device)
        log.info(
            f"Training {sum(weight.numel() for weight in network.parameters()) / 1e6:.2f}M parameters on "
            f"{len(train_examples)} utterances: {device}, {'bf16' if trainer.bf16 else 'fp32'}, "
            f"{torch.get_num_threads()} threads{', with the pinyin loss' if pinyin else ''}"
        )
        checkpoints = Checkpoints(experiment.checkpoints, keep=min(config.average_epochs, max(1, config.epochs // 3)))
        trainer.fit(train_examples, dev_examples, checkpoints, setup["seed"])

        longest = max(int(MIN_LIMIT_SECONDS * frames_per_second), *(one.place.frames for one in train_examples))
        write_json(experiment.card, ModelCard(model=config.model, fbank=train.config, max_frames=longest).as_dict())
        save_tensors(experiment.weights, checkpoints.average())
        averaged = ", ".join(map(str, checkpoints.epochs()))
        log.info(f"Wrote {experiment.weights}, the mean of epochs {averaged}, in {time.monotonic() - started:.0f} s")


def _usable(examples: list[Example], max_frames: int, experiment: Experiment, name: str) -> list[Example]:
    usable, excluded = split_usable(examples, max_frames)
    listing = experiment.folder / f"excluded_{name}.txt"
    write_lines(listing, excluded)
    if not usable:
        raise_problems(f"No {name} utterance is usable:", excluded)
    if excluded:
        log.warning(f"Excluded {len(excluded)} of {len(examples)} {name} utterances, listed in {listing}")
    return usable


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    file = logging.FileHandler(path, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.setLevel(logging.INFO)
    log.handlers = [file, logging.StreamHandler(sys.stdout)]
    try:
        with logging_redirect_tqdm([log]):
            yield
    finally:
        log.handlers = []
        file.close()
