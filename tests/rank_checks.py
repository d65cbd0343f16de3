"""Checks that run inside real ranks, for test_ranks.py. Usage: rank_checks.py DEVICE RANKS TOY_CORPUS WORK_DIR"""

import logging.handlers
import sys
import time
import types
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest import mock

import pytest
import torch

from conformer_asr.base.errors import UserError
from conformer_asr.train import budget, torchrun
from conformer_asr.train.checkpoints import Checkpoints
from conformer_asr.train.endings import Stopped
from conformer_asr.train.machines import choose_machines
from conformer_asr.train.points import log
from conformer_asr.train.ranks import Ranks, joined_ranks
from support import TOY_MODEL
from toy_training import (
    FAULTS,
    assert_state_is,
    copy_state,
    infinite_backward,
    memory_forward,
    toy_batch,
    toy_examples,
    toy_trainer,
    without_trial,
)


def the_gradient_is_that_of_the_loss_per_token_of_the_global_batch(ranks):
    settings = {"model": TOY_MODEL | {"dropout": 0}, "optimizer": {"clip_norm": 1e9}}
    trainer, alone = toy_trainer(ranks, **settings), toy_trainer(Ranks(ranks.device), **settings).objective
    seen = []
    trainer.optimizer.step = lambda _: seen.append([weight.grad.clone() for weight in trainer.objective.parameters()])
    for busy in (ranks.count, ranks.count - 1, 1):
        batches = [toy_batch(ranks.device, seed) for seed in range(busy)]
        tokens = sum(7 + seed for seed in range(busy))
        result = trainer.step(batches[ranks.rank : ranks.rank + 1], tokens, 0.01)
        loss = sum(alone(batch).total for batch in batches) / tokens
        tolerance = 1e-5 if ranks.device.type == "cpu" else 1e-2  # TF32
        expected = torch.autograd.grad(loss, list(alone.parameters()))
        torch.testing.assert_close(seen[-1], expected, atol=tolerance, rtol=tolerance)
        assert result.loss == pytest.approx(loss.item(), tolerance)


def a_fault_on_one_rank_is_undone_on_all(ranks):
    trainer, batch = toy_trainer(ranks), toy_batch(ranks.device, ranks.rank)
    for number, (fault, inject) in enumerate(FAULTS):
        before, culprit = copy_state(trainer), number % ranks.count
        with inject(trainer.objective.network) if ranks.rank == culprit else nullcontext():
            assert trainer.step([batch], 24, 0.01).faults == {culprit: fault}
        assert_state_is(trainer, before)
        assert not trainer.step([batch], 24, 0.01).faults
        weights = torch.nn.utils.parameters_to_vector(trainer.objective.parameters()).tolist()
        assert ranks.gather(weights) == [weights] * ranks.count


def seven_batches_hold_each_utterance_once(ranks, examples, work):
    train, dev = examples
    trainer, checkpoints = (
        without_trial(toy_trainer(ranks, epochs=1, accumulate_batches=2)),
        Checkpoints(work / "once", keep=1),
    )
    with watching(train) as train_reads, watching(dev) as dev_reads:
        trainer.fit(train, dev, checkpoints, seed=0)
    assert rows_of_all(ranks, train_reads) == rows_of_all(ranks, dev_reads) == list(range(21))
    alone = toy_trainer(Ranks(ranks.device))
    checkpoints.resume(alone.objective, alone.optimizer)
    assert trainer.validate(dev) == alone.validate(dev)


def one_process_finishes_the_epoch_that_several_began(ranks, examples, work):
    train, dev = examples
    trainer, checkpoints = without_trial(toy_trainer(ranks, epochs=1)), Checkpoints(work / "fewer", keep=1)
    if ranks.rank == 1:
        trainer.request_stop()
    with watching(train) as reads:
        with pytest.raises(Stopped):
            trainer.fit(train, dev, checkpoints, seed=0)
        if ranks.is_leader:
            without_trial(toy_trainer(Ranks(ranks.device), epochs=1)).fit(train, dev, checkpoints, seed=0)
    assert rows_of_all(ranks, reads) == list(range(21))


def the_leader_logs_the_ids_of_another_ranks_bad_batches(ranks, examples, work):
    train, dev = examples
    trainer, handler = without_trial(toy_trainer(ranks, epochs=1)), logging.handlers.BufferingHandler(100)
    log.addHandler(handler)
    if ranks.rank == 1:
        memory_forward(trainer.objective.network)
    with watching(train) as train_reads, watching(dev) as dev_reads:
        trainer.fit(train, dev, Checkpoints(work / "ids", keep=1), seed=0)
    for reads, start in ((train_reads, "Skipped a step"), (dev_reads, "Left out of validation")):
        lines = [record.getMessage() for record in handler.buffer if record.getMessage().startswith(start)]
        expected = ranks.gather([train.index.key(call.args[0]) for call in reads.call_args_list])[1]
        assert expected and [key for line in lines for key in line.partition(": ")[2].split()] == expected


def accumulating_on_ranks_equals_accumulating_on_one(ranks, examples, work):
    ends = []
    for group, batches in ((ranks, 2), (Ranks(ranks.device), 2 * ranks.count)):
        trainer = toy_trainer(group, epochs=1, accumulate_batches=batches)
        seen = []
        trainer.optimizer.step = lambda _, seen=seen, trainer=trainer: seen.append(
            trainer.objective.network.ctc.weight.grad.clone()
        )
        trainer.fit(*examples, Checkpoints(work / f"accumulate{batches}-{0 if group is ranks else ranks.rank}", 1), 0)
        ends.append(seen)
    torch.testing.assert_close(*ends, atol=1e-3, rtol=1e-3)


def an_overflow_on_one_rank_lowers_the_scale_on_all(ranks):
    trainer = toy_trainer(ranks, precision="fp16")
    trainer.optimizer.loss_scale.value = 8
    with infinite_backward(trainer.objective.network) if ranks.rank == 1 else nullcontext():
        result = trainer.step([toy_batch(ranks.device)], 21, 0.01)
    assert (result.faults, result.gradient_norm, trainer.optimizer.loss_scale.value) == ({}, None, 4)


def ranks_with_different_clocks_spend_their_minutes_alike(ranks, examples, work):
    clock = types.SimpleNamespace(monotonic=lambda: time.monotonic() * (1 + 9 * ranks.rank))
    with mock.patch.object(budget, "time", clock):
        progress = toy_trainer(ranks, minutes=0.02).fit(*examples, Checkpoints(work / "minutes", keep=1), seed=0)
    assert progress.share == 1 and ranks.gather(progress) == [progress] * ranks.count


def watching(examples):
    return mock.patch.object(examples.index, "read", wraps=examples.index.read)


def rows_of_all(ranks, reads):
    return sorted(row for rows in ranks.gather([call.args[0] for call in reads.call_args_list]) for row in rows)


def main(device, count, corpus, work):
    if not torchrun.is_rank():
        with pytest.raises(UserError, match=r"^only rank 1 saw this$"):
            torchrun.run_ranks([sys.executable, *sys.argv], choose_machines(device, int(count), 1))
        return
    with torchrun.reporting_to_command(), joined_ranks(torch.device(device)) as ranks, ExitStack() as files:
        examples = toy_examples(Path(corpus), files), toy_examples(Path(corpus), files)
        the_gradient_is_that_of_the_loss_per_token_of_the_global_batch(ranks)
        a_fault_on_one_rank_is_undone_on_all(ranks)
        seven_batches_hold_each_utterance_once(ranks, examples, Path(work))
        one_process_finishes_the_epoch_that_several_began(ranks, examples, Path(work))
        the_leader_logs_the_ids_of_another_ranks_bad_batches(ranks, examples, Path(work))
        accumulating_on_ranks_equals_accumulating_on_one(ranks, examples, Path(work))
        an_overflow_on_one_rank_lowers_the_scale_on_all(ranks)
        ranks_with_different_clocks_spend_their_minutes_alike(ranks, examples, Path(work))
        trainer = toy_trainer(ranks)
        print(f"rank {ranks.rank} passed", flush=True)
        if ranks.rank == 1:
            raise UserError("only rank 1 saw this")
        trainer.step([toy_batch(ranks.device)], 7, 0.01)


if __name__ == "__main__":
    main(*sys.argv[1:])
