"""The training loop. One process is the case of one rank."""

import logging
import math
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from tqdm import tqdm

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.ragged import Ragged
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.batches import Batch, load_batch
from conformer_asr.train.budget import EpochBudget, TimeBudget
from conformer_asr.train.checkpoints import Checkpoints
from conformer_asr.train.endings import Stopped
from conformer_asr.train.examples import Examples
from conformer_asr.train.feeder import Feeder, Loaded
from conformer_asr.train.joining import epoch_examples
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.points import DevScores, log, make_point
from conformer_asr.train.progress import Progress, Stretch
from conformer_asr.train.ranks import Ranks
from conformer_asr.train.schedule import learning_rate_at
from conformer_asr.train.stepper import NON_FINITE, OUT_OF_MEMORY, Stepper, StepResult
from conformer_asr.train.validation import validate
from conformer_asr.train.watcher import Watcher

MAX_BAD_STEPS_IN_A_ROW = 5
CHECKPOINT_SECONDS = 15 * 60
# Within an epoch the curves get a point for each hundredth of the run, but within these numbers of steps.
POINT_SHARE, MIN_POINT_STEPS, MAX_POINT_STEPS = 0.01, 25, 500
VALIDATION_SHARE = 0.2  # of the run; longer epochs are validated on the way too
_FIXES = {
    OUT_OF_MEMORY: "Free the device and run the same command. Or use a new --tag, and lower batch_seconds (raising "
    "accumulate_batches keeps the size of a step) or max_utterance_seconds, or set gradient_checkpointing: true.",
    NON_FINITE: "Training has diverged. Lower optimizer.learning_rate, and use a new --tag.",
}
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
_CPU = torch.device("cpu")


class Trainer(Stepper):
    def __init__(self, objective: JointLoss, config: TrainConfig, fbank: FbankConfig, ranks: Ranks) -> None:
        super().__init__(objective, config, ranks)
        self._fbank = fbank
        self._batch_frames = int(config.batch_seconds * fbank.frames_per_second)

    def fit(
        self, train: Examples, dev: Examples, checkpoints: Checkpoints, seed: int, watcher: Watcher | None = None
    ) -> Progress:
        """Trains until the budget is spent. Only the leader has a `watcher`."""
        self._dev, self._checkpoints, self._watcher = dev, checkpoints, watcher
        self._progress = progress = self._resume()
        if watcher:
            watcher.start(progress.points)
        self._budget = budget = (
            TimeBudget(self.config, progress, self.ranks, self._audio_seconds(dev))
            if self.config.minutes
            else EpochBudget(self.config, progress)
        )
        self._began, self._saved, self._bad_in_a_row = progress.steps, progress.seconds, 0
        hidden = None if self.ranks.is_leader else True
        with tqdm(total=1, initial=progress.share, bar_format=_BAR_FORMAT, smoothing=0, disable=hidden) as bar:
            while progress.batches or not budget.is_spent():  # a stop in the very last step leaves its epoch open
                bar.set_description_str(budget.epoch_name())
                self._finish_epoch(train, progress, seed, bar)
                with budget.closing():
                    self._add_point(self.validate(dev), ends_epoch=True)
                    progress.begin_next_epoch()
                    budget.tick()  # so that the checkpoint counts the validation
                    if self.ranks.is_leader:
                        checkpoints.save_epoch(progress, self.objective, self.optimizer)
                self._saved = progress.seconds
        return progress

    def validate(self, examples: Examples) -> DevScores | None:
        return validate(self, examples, self._batch_frames)

    def _resume(self) -> Progress:
        progress = self._checkpoints.resume(self.objective, self.optimizer)
        if any(other != progress for other in self.ranks.gather(progress)):
            raise UserError("The nodes see different checkpoints. Put the experiment on a file system that they share.")
        if progress.batches:
            log.info(f"Resuming in epoch {progress.epoch}, after batch {progress.batches}")
        elif progress.epoch > 1:
            log.info(f"Resuming after epoch {progress.epoch - 1}")
        return progress

    def _finish_epoch(self, examples: Examples, progress: Progress, seed: int, bar: tqdm) -> None:
        """Advances `progress` to the end of its epoch, or of the budget."""
        ranks, budget = self.ranks, self._budget
        # All randomness follows from the seed, the epoch and the batch's place, so resuming changes nothing.
        examples = epoch_examples(examples, self.config, self._fbank, seed, progress.epoch)
        plan = plan_batches(examples.frames(), self._batch_frames, np.random.default_rng([seed, progress.epoch]))
        mean = self.objective.network.encoder.frontend.mean.cpu().numpy()

        def load(place: int) -> Loaded:
            random = np.random.default_rng([seed, progress.epoch, place + 1])
            dropout_seed = int(random.integers(1 << 62))
            augment = SpecAugment(self.config.spec_augment, mean, self._fbank, random)
            return load_batch(examples.select(plan[place]), _CPU, augment), dropout_seed

        self.objective.train()
        per_step, remaining = ranks.count * self.config.accumulate_batches, range(progress.batches, len(plan))
        with closing(Feeder(load, ranks.share(remaining), ranks.device)) as feeder:
            if progress.steps == self._began:
                self._try_largest(examples, plan, lambda place: feeder.hand_over(load(place)))
                budget.tick()
            while not budget.is_spent() and (places := range(len(plan))[progress.batches :][:per_step]):
                members = examples.select(np.concatenate([plan[place] for place in places]))
                tokens = int(members.tokens.lengths().sum()) + len(members)
                share = budget.share_at((places.start + places.stop) / 2 / len(plan))
                progress.learning_rate = learning_rate_at(share, self.config.optimizer)
                result = self.step(map(feeder, ranks.share(places)), tokens, progress.learning_rate)
                progress.batches = places.stop
                progress.steps += 1
                budget.count_step(places.stop / len(plan), self._audio_seconds(members))
                if result.gradient_norm is not None:
                    self._bad_in_a_row = 0
                    progress.count_step(result.loss, tokens, result.gradient_norm)
                elif result.faults:
                    self._note_bad_step(result, examples, plan, places, math.ceil(len(plan) / per_step))
                self._watch(places.stop / len(plan))
                self._save_if_due(result.stop, len(plan))
                bar.set_postfix_str(f"loss {result.loss:.2f}", refresh=False)
                bar.update(progress.share - bar.n)

    def _try_largest(self, examples: Examples, plan: Ragged, load: Callable[[int], Batch]) -> None:
        """Memory peaks with the most padded frames, the longest utterance, or the most padded tokens."""
        frames, tokens = examples.frames(), examples.tokens.lengths()
        sizes = [
            (len(batch) * frames[batch].max(), frames[batch].max(), len(batch) * tokens[batch].max()) for batch in plan
        ]
        if not self.fits_in_memory(map(load, sorted(set(np.argmax(sizes, axis=0).tolist())))):
            raise UserError(
                f"The largest batches, which are tried first, do not fit in memory (batch_seconds is "
                f"{self.config.batch_seconds:g}, and the longest utterance has "
                f"{frames.max() / self._fbank.frames_per_second:.1f} s). {_FIXES[OUT_OF_MEMORY]}"
            )

    def _note_bad_step(
        self, result: StepResult, examples: Examples, plan: Ragged, places: range, epoch_steps: int
    ) -> None:
        for rank, fault in result.faults.items():
            ids = [key for place in self.ranks.share(places, rank) for key in examples.select(plan[place]).ids()]
            log.warning(f"Skipped a step, as this batch gave {fault}: {' '.join(ids)}")
        self._bad_in_a_row += 1
        if self._bad_in_a_row >= min(MAX_BAD_STEPS_IN_A_ROW, epoch_steps):
            raise UserError(f"{self._bad_in_a_row} steps in a row failed, the last with {fault}. {_FIXES[fault]}")

    def _watch(self, epoch_share: float) -> None:
        """Adds a point in mid-epoch, if one is due."""
        progress, stretch = self._progress, self._progress.stretch
        needed = MIN_POINT_STEPS if progress.share - stretch.start >= POINT_SHARE else MAX_POINT_STEPS
        if stretch.steps < needed or epoch_share == 1 or self._budget.is_spent():
            return
        end_is_near = max(epoch_share, progress.share) > 0.85
        if (
            progress.share - progress.validated < VALIDATION_SHARE
            or end_is_near
            or not self._budget.affords_validation()
        ):
            self._add_point(None)
        else:
            with self._budget.closing():
                self._add_point(self.validate(self._dev))

    def _add_point(self, dev: DevScores | None, *, ends_epoch: bool = False) -> None:
        progress = self._progress
        point = make_point(progress, dev)
        loss = progress.loss_sum / max(1, progress.tokens) if ends_epoch else point["loss"]
        parts = [
            f"{self._budget.epoch_name()}{'' if ends_epoch else f', step {progress.steps}'}: loss {loss:.3f}",
            *([str(dev)] if dev else []),
            f"learning rate {progress.learning_rate:.2g}, gradient norm {point.get('gradient_norm', math.nan):.2f}",
            f"{point.get('speed', math.nan):.0f}x real time",
            f"{tqdm.format_interval(progress.seconds * (1 - progress.share) / (progress.share or 1))} left",
        ]
        log.log(logging.INFO if dev or ends_epoch else logging.DEBUG, "; ".join(parts))
        if self._watcher:
            self._watcher.add(point)
            progress.points = len(self._watcher.points)
        progress.stretch = Stretch(start=progress.share)
        if dev:
            progress.validated = progress.share

    def _save_if_due(self, stop: bool, epoch_batches: int) -> None:
        progress = self._progress
        if self._budget.wants_late_weights():
            progress.late_weights += 1
            if self.ranks.is_leader:
                self._checkpoints.save_late_weights(progress.late_weights, self.objective)
        if self.ranks.is_leader and (stop or progress.seconds - self._saved >= CHECKPOINT_SECONDS):
            self._checkpoints.save_midway(progress, self.objective, self.optimizer)
            self._saved = progress.seconds
        if stop:
            log.info(
                f"Stopped in epoch {progress.epoch}, after batch {progress.batches} of {epoch_batches}, and saved a "
                "checkpoint. The same command resumes."
            )
            raise Stopped

    def _audio_seconds(self, examples: Examples) -> float:
        return int(examples.frames().sum()) / self._fbank.frames_per_second
