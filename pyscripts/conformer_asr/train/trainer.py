"""The training loop. One process is the case of one rank."""

import logging
import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import editdistance
import numpy as np
import torch
from tqdm import tqdm

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.frames import encoder_frames
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.model.hardware import has_native_bf16, is_out_of_memory
from conformer_asr.search.greedy import greedy_search
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.batches import Batch, load_batch
from conformer_asr.train.checkpoints import Checkpoints, Progress
from conformer_asr.train.endings import Stopped
from conformer_asr.train.examples import Examples
from conformer_asr.train.joining import epoch_examples
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.optimizer import Optimizer, learning_rate_at
from conformer_asr.train.ranks import GradientAverager, Ranks

MAX_BAD_STEPS_IN_A_ROW = 5
CHECKPOINT_SECONDS = 15 * 60
OUT_OF_MEMORY, NON_FINITE = "out of memory", "a non-finite loss or gradient"
_FIXES = {
    OUT_OF_MEMORY: "Free the device and run the same command, or lower batch_seconds or max_utterance_seconds and "
    "use a new --tag.",
    NON_FINITE: "Training has diverged. Lower optimizer.learning_rate, and use a new --tag.",
}
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"

log = logging.getLogger("conformer_asr.train")


class StepResult(NamedTuple):
    """The same on all ranks."""

    loss: float  # per token
    faults: dict[int, str]  # by rank; if there are any, the model was left as it was
    stop: bool  # some rank was asked to stop


class Trainer:
    def __init__(self, objective: JointLoss, config: TrainConfig, fbank: FbankConfig, ranks: Ranks) -> None:
        self.objective = objective.to(ranks.device)
        self.optimizer = Optimizer(objective, config.optimizer)
        self.config = config
        self.ranks = ranks
        self.bf16 = config.precision == "bf16" or (config.precision == "auto" and has_native_bf16(ranks.device))
        self._averager = GradientAverager(objective, ranks) if ranks.count > 1 else None
        self._fbank = fbank
        self._batch_frames = int(config.batch_seconds * fbank.frames_per_second)
        self._stop_requested = False

    def request_stop(self) -> None:
        """Makes all ranks finish the step in hand, save a checkpoint and raise Stopped."""
        self._stop_requested = True

    def step(self, batches: Iterable[Batch], tokens: int, learning_rate: float) -> StepResult:
        """One update, from this rank's batches, if any. `tokens` counts all ranks' targets, with end marks."""
        buffers = list(self.objective.buffers())
        saved_buffers = [buffer.clone() for buffer in buffers]
        loss, fault = 0.0, None
        try:
            loss = sum(self._add_gradient(batch, self.ranks.count / tokens) for batch in batches)
            norm = self.optimizer.gradient_norm()
            if not math.isfinite(loss + norm.item()):
                fault = NON_FINITE
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            fault = OUT_OF_MEMORY
        losses, rank_faults, stops = zip(*self.ranks.gather((loss, fault, self._stop_requested)), strict=True)
        if faults := {rank: fault for rank, fault in enumerate(rank_faults) if fault}:
            for buffer, saved in zip(buffers, saved_buffers, strict=True):
                buffer.copy_(saved)
        else:
            if self._averager:
                self._averager.average()
                norm = self.optimizer.gradient_norm()
            self.optimizer.clip(norm)
            self.optimizer.step(learning_rate)
        self.objective.zero_grad()
        return StepResult(sum(losses) / self.ranks.count, faults, any(stops))

    def _add_gradient(self, batch: Batch, scale: float) -> float:
        with self._autocast():
            loss = self.objective(batch).total * scale
        loss.backward()
        return loss.item()

    def fit(self, train: Examples, dev: Examples, checkpoints: Checkpoints, seed: int) -> None:
        epochs = self.config.epochs
        progress = self._resume(checkpoints)
        hidden = None if self.ranks.is_leader else True
        with tqdm(total=epochs, initial=progress.epoch - 1, bar_format=_BAR_FORMAT, smoothing=0, disable=hidden) as bar:
            started, all_seconds = time.monotonic(), 0.0
            epoch_seconds = train.frames().sum() / self._fbank.frames_per_second
            while (epoch := progress.epoch) <= epochs:
                bar.set_description_str(f"epoch {epoch}/{epochs}")
                epoch_started = time.monotonic()
                audio_seconds = self._finish_epoch(train, progress, checkpoints, seed, bar)
                speed = audio_seconds / (time.monotonic() - epoch_started)
                dev_report = self.validate(dev)
                if self.ranks.is_leader:
                    checkpoints.save_epoch(epoch, self.objective, self.optimizer)
                all_seconds += audio_seconds
                left = (time.monotonic() - started) / (all_seconds or math.inf) * epoch_seconds * (epochs - epoch)
                log.info(
                    f"epoch {epoch}/{epochs}: loss {progress.loss_sum / max(1, progress.tokens):.3f}; {dev_report}; "
                    f"{speed:.0f}x real time; {tqdm.format_interval(left)} left"
                )
                progress = Progress(epoch + 1)

    def _resume(self, checkpoints: Checkpoints) -> Progress:
        progress = checkpoints.resume(self.objective, self.optimizer)
        if any(other != progress for other in self.ranks.gather(progress)):
            raise UserError("The nodes see different checkpoints. Put the experiment on a file system that they share.")
        if progress.batches:
            log.info(f"Resuming in epoch {progress.epoch}, after batch {progress.batches}")
        elif progress.epoch > 1:
            log.info(f"Resuming after epoch {progress.epoch - 1}")
        return progress

    def _finish_epoch(
        self, examples: Examples, progress: Progress, checkpoints: Checkpoints, seed: int, bar: tqdm
    ) -> float:
        """Advances `progress` to the end of its epoch, and returns the seconds of audio that this took."""
        ranks = self.ranks
        # All randomness follows from the seed, the epoch and the batch's place, so resuming changes nothing.
        examples = epoch_examples(examples, self.config, self._fbank, seed, progress.epoch)
        plan = plan_batches(examples.frames(), self._batch_frames, np.random.default_rng([seed, progress.epoch]))
        mean = self.objective.network.encoder.frontend.mean.cpu().numpy()

        def load(place: int) -> Batch:
            random = np.random.default_rng([seed, progress.epoch, place + 1])
            torch.manual_seed(int(random.integers(1 << 62)))
            augment = SpecAugment(self.config.spec_augment, mean, self._fbank, random)
            return load_batch(examples.select(plan[place]), ranks.device, augment)

        self.objective.train()
        saved, frames, bad_in_a_row = time.monotonic(), 0, 0
        while places := range(len(plan))[progress.batches : progress.batches + ranks.count]:
            members = examples.select(np.concatenate([plan[place] for place in places]))
            tokens = int(members.tokens.lengths().sum()) + len(members)
            position = progress.epoch - 1 + (places.start + places.stop) / 2 / len(plan)
            learning_rate = learning_rate_at(position / self.config.epochs, self.config.optimizer)
            result = self.step(map(load, ranks.share(places)), tokens, learning_rate)
            progress.batches = places.stop
            frames += int(members.frames().sum())

            for rank, fault in result.faults.items():
                ids = [key for place in ranks.share(places, rank) for key in examples.select(plan[place]).ids()]
                log.warning(f"Skipped a step, as this batch gave {fault}: {' '.join(ids)}")
            if result.faults:
                bad_in_a_row += 1
                if bad_in_a_row >= min(MAX_BAD_STEPS_IN_A_ROW, math.ceil(len(plan) / ranks.count)):
                    raise UserError(f"{bad_in_a_row} steps in a row failed, the last with {fault}. {_FIXES[fault]}")
            else:
                bad_in_a_row = 0
                progress.loss_sum += result.loss * tokens
                progress.tokens += tokens

            if ranks.is_leader and (result.stop or time.monotonic() - saved >= CHECKPOINT_SECONDS):
                checkpoints.save_midway(progress, self.objective, self.optimizer)
                saved = time.monotonic()
            if result.stop:
                log.info(
                    f"Stopped in epoch {progress.epoch}, after batch {progress.batches} of {len(plan)}, and saved a "
                    "checkpoint. The same command resumes."
                )
                raise Stopped
            bar.set_postfix_str(f"loss {result.loss:.2f}", refresh=False)
            bar.update(position - bar.n)
        return frames / self._fbank.frames_per_second

    @torch.no_grad()
    def validate(self, examples: Examples) -> str:
        # Each rank has its own BatchNorm statistics, and the leader's are the ones that are saved.
        buffers = list(self.objective.buffers())
        leaders = self.ranks.from_leader(lambda: [buffer.cpu().numpy() for buffer in buffers])
        for buffer, value in zip(buffers, leaders, strict=True):
            buffer.copy_(torch.from_numpy(value))
        self.objective.eval()
        plan = plan_batches(examples.frames(), self._batch_frames)
        sums, skipped = np.zeros(5), []
        for place in self.ranks.share(range(len(plan))):
            members = examples.select(plan[place])
            try:
                sums += self._dev_sums(members)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                skipped += members.ids()
        rank_sums, rank_skipped = zip(*self.ranks.gather((sums, skipped)), strict=True)
        if skipped := [key for keys in rank_skipped for key in keys]:
            log.warning(f"Left out of validation, as their batches gave {OUT_OF_MEMORY}: {' '.join(skipped)}")
        *totals, tokens, utterances = np.sum(rank_sums, axis=0)
        ctc, attention, errors = np.array(totals) / max(1, tokens) if utterances else [math.nan] * 3
        return f"dev CTC {ctc:.3f}, attention {attention:.3f}, token errors {errors:.1%} in {utterances:.0f} utterances"

    def _dev_sums(self, members: Examples) -> list[float]:
        with self._autocast():
            losses = self.objective(load_batch(members, self.ranks.device))
        rows = zip(members.tokens, losses.ctc_logits.float().cpu().numpy(), members.frames(), strict=True)
        errors = sum(
            editdistance.eval(tokens.tolist(), greedy_search(logits[: encoder_frames(frames)]))
            for tokens, logits, frames in rows
        )
        return [losses.ctc.item(), losses.attention.item(), errors, members.tokens.lengths().sum(), len(members)]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self.bf16)
