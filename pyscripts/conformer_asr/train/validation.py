"""The losses and the token errors on dev."""

import numpy as np
import torch

from conformer_asr.model.hardware import is_out_of_memory
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.batches import load_batch
from conformer_asr.train.examples import Examples
from conformer_asr.train.points import DevScores, log
from conformer_asr.train.stepper import OUT_OF_MEMORY, Stepper


@torch.no_grad()
def validate(stepper: Stepper, examples: Examples, batch_frames: int) -> DevScores | None:
    """None if no batch fitted in memory."""
    ranks = stepper.ranks
    # Each rank has its own BatchNorm statistics, and the leader's are the ones that are saved.
    buffers = list(stepper.objective.buffers())
    leaders = ranks.from_leader(lambda: [buffer.cpu().numpy() for buffer in buffers])
    for buffer, value in zip(buffers, leaders, strict=True):
        buffer.copy_(torch.from_numpy(value))
    stepper.objective.eval()
    plan = plan_batches(examples.frames(), batch_frames)
    sums, skipped = np.zeros(5), []
    for place in ranks.share(range(len(plan))):
        members = examples.select(plan[place])
        try:
            sums += _dev_sums(stepper, members)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            skipped += members.ids()
    stepper.objective.train()
    rank_sums, rank_skipped = zip(*ranks.gather((sums, skipped)), strict=True)
    if skipped := [key for keys in rank_skipped for key in keys]:
        log.warning(f"Left out of validation, as their batches gave {OUT_OF_MEMORY}: {' '.join(skipped)}")
    *totals, tokens, utterances = np.sum(rank_sums, axis=0).tolist()
    ctc, attention, errors = (total / max(1, tokens) for total in totals)
    return DevScores(ctc, attention, errors, int(utterances), stepper.objective.error_name) if utterances else None


def _dev_sums(stepper: Stepper, members: Examples) -> list[float]:
    with stepper.autocast():
        losses = stepper.objective(load_batch(members, stepper.ranks.device))
    return [losses.ctc.item(), losses.attention.item(), losses.errors, members.tokens.lengths().sum(), len(members)]
