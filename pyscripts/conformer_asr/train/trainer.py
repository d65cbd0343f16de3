"""The training loop."""

import logging
import math
import time
from collections.abc import Sequence

import editdistance
import numpy as np
import torch
from tqdm import tqdm

from conformer_asr.base.config import FbankConfig, TrainConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.frames import encoder_frames
from conformer_asr.model.hardware import has_native_bf16
from conformer_asr.search.greedy import greedy_search
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batches import Batch, load_batch, plan_batches
from conformer_asr.train.checkpoints import Checkpoints
from conformer_asr.train.examples import Example
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import Optimizer, learning_rate_at

MAX_BAD_BATCHES_IN_A_ROW = 5
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"

log = logging.getLogger("conformer_asr.train")


class Trainer:
    def __init__(self, objective: JointLoss, config: TrainConfig, fbank: FbankConfig, device: torch.device) -> None:
        self.objective = objective.to(device)
        self.optimizer = Optimizer(objective, config.optimizer)
        self.config = config
        self.device = device
        self.bf16 = config.precision == "bf16" or (config.precision == "auto" and has_native_bf16(device))
        self._frames_per_second = fbank.frames_per_second
        self._batch_frames = int(config.batch_seconds * self._frames_per_second)

    def step(self, batch: Batch, learning_rate: float) -> float:
        """One update. Returns the loss per token; if that is not finite, the model is left as it was."""
        buffers = list(self.objective.buffers())
        saved_buffers = [buffer.clone() for buffer in buffers]
        with self._autocast():
            loss = self.objective(batch).total / (batch.tokens.lengths + 1).sum()
        loss.backward()
        value = loss.item() if math.isfinite(self.optimizer.clip()) else math.nan
        if math.isfinite(value):
            self.optimizer.step(learning_rate)
        else:
            for buffer, saved in zip(buffers, saved_buffers, strict=True):
                buffer.copy_(saved)
        self.objective.zero_grad()
        return value

    def fit(self, train: Sequence[Example], dev: Sequence[Example], checkpoints: Checkpoints, seed: int) -> None:
        epochs = self.config.epochs
        finished = checkpoints.resume(self.objective, self.optimizer)
        if finished:
            log.info(f"Resuming after epoch {finished}")
        started = time.monotonic()
        audio_seconds = sum(example.place.frames for example in train) / self._frames_per_second
        with tqdm(total=epochs, initial=finished, bar_format=_BAR_FORMAT, smoothing=0, disable=None) as bar:
            for epoch in range(finished + 1, epochs + 1):
                bar.set_description_str(f"epoch {epoch}/{epochs}")
                epoch_started = time.monotonic()
                loss = self._train_epoch(train, epoch, seed, bar)
                speed = audio_seconds / (time.monotonic() - epoch_started)
                dev_report = self._validate(dev)
                checkpoints.save(epoch, self.objective, self.optimizer)
                left = (time.monotonic() - started) / (epoch - finished) * (epochs - epoch)
                log.info(
                    f"epoch {epoch}/{epochs}: loss {loss:.3f}; {dev_report}; "
                    f"{speed:.0f}x real time; {tqdm.format_interval(left)} left"
                )

    def _train_epoch(self, examples: Sequence[Example], epoch: int, seed: int, bar: tqdm) -> float:
        # All randomness follows from the seed and the epoch, so a resumed run equals an unbroken one.
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(1 << 62)))
        mean = self.objective.network.encoder.frontend.mean.cpu().numpy()
        augment = SpecAugment(self.config.spec_augment, mean, self._frames_per_second, random)
        batches = plan_batches(examples, self._batch_frames, random)
        self.objective.train()
        losses = []
        bad_in_a_row = 0
        for index, members in enumerate(batches):
            position = epoch - 1 + (index + 0.5) / len(batches)
            learning_rate = learning_rate_at(position / self.config.epochs, self.config.optimizer)
            loss = self.step(load_batch(members, self.device, augment), learning_rate)
            if math.isfinite(loss):
                losses.append(loss)
                bad_in_a_row = 0
            else:
                log.warning(f"Skipped a batch with a non-finite loss: {' '.join(member.id for member in members)}")
                bad_in_a_row += 1
                if bad_in_a_row >= min(MAX_BAD_BATCHES_IN_A_ROW, len(batches)):
                    raise UserError("Training has diverged. Lower optimizer.learning_rate, and use a new --tag.")
            bar.set_postfix_str(f"loss {loss:.2f}", refresh=False)
            bar.update(position - bar.n)
        return float(np.mean(losses))

    @torch.no_grad()
    def _validate(self, examples: Sequence[Example]) -> str:
        self.objective.eval()
        ctc = attention = errors = 0.0
        for members in plan_batches(examples, self._batch_frames):
            with self._autocast():
                losses = self.objective(load_batch(members, self.device))
            ctc += losses.ctc.item()
            attention += losses.attention.item()
            for member, logits in zip(members, losses.ctc_logits.float().cpu().numpy(), strict=True):
                errors += editdistance.eval(member.tokens, greedy_search(logits[: encoder_frames(member.place.frames)]))
        tokens = max(1, sum(len(example.tokens) for example in examples))
        return f"dev CTC {ctc / tokens:.3f}, attention {attention / tokens:.3f}, token errors {errors / tokens:.1%}"

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)
