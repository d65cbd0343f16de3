"""Checks that run inside real ranks, for test_ranks.py. Usage: rank_checks.py DEVICE RANKS TOY_CORPUS WORK_DIR"""

import logging.handlers
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest import mock

import pytest
import torch

from conformer_asr.base.errors import UserError
from conformer_asr.train import torchrun
from conformer_asr.train.checkpoints import Checkpoints
from conformer_asr.train.endings import Stopped
from conformer_asr.train.machines import choose_machines
from conformer_asr.train.ranks import Ranks, joined_ranks
from conformer_asr.train.trainer import log
from support import TOY_MODEL
from toy_training import FAULTS, assert_state_is, copy_state, memory_forward, toy_batch, toy_examples, toy_trainer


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
    trainer, checkpoints = toy_trainer(ranks, epochs=1), Checkpoints(work / "once", keep=1)
    with watching(train) as train_reads, watching(dev) as dev_reads:
        trainer.fit(train, dev, checkpoints, seed=0)
    assert rows_of_all(ranks, train_reads) == rows_of_all(ranks, dev_reads) == list(range(21))
    alone = toy_trainer(Ranks(ranks.device))
    checkpoints.resume(alone.objective, alone.optimizer)
    assert trainer.validate(dev) == alone.validate(dev)


def one_process_finishes_the_epoch_that_several_began(ranks, examples, work):
    train, dev = examples
    trainer, checkpoints = toy_trainer(ranks, epochs=1), Checkpoints(work / "fewer", keep=1)
    if ranks.rank == 1:
        trainer.request_stop()
    with watching(train) as reads:
        with pytest.raises(Stopped):
            trainer.fit(train, dev, checkpoints, seed=0)
        if ranks.is_leader:
            toy_trainer(Ranks(ranks.device), epochs=1).fit(train, dev, checkpoints, seed=0)
    assert rows_of_all(ranks, reads) == list(range(21))


def the_leader_logs_the_ids_of_another_ranks_bad_batches(ranks, examples, work):
    train, dev = examples
    trainer, handler = toy_trainer(ranks, epochs=1), logging.handlers.BufferingHandler(100)
    log.addHandler(handler)
    if ranks.rank == 1:
        memory_forward(trainer.objective.network)
    with watching(train) as train_reads, watching(dev) as dev_reads:
        trainer.fit(train, dev, Checkpoints(work / "ids", keep=1), seed=0)
    for reads, start in ((train_reads, "Skipped a step"), (dev_reads, "Left out of validation")):
        lines = [record.getMessage() for record in handler.buffer if record.getMessage().startswith(start)]
        expected = ranks.gather([train.index.key(call.args[0]) for call in reads.call_args_list])[1]
        assert expected and [key for line in lines for key in line.partition(": ")[2].split()] == expected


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
        trainer = toy_trainer(ranks)
        print(f"rank {ranks.rank} passed", flush=True)
        if ranks.rank == 1:
            raise UserError("only rank 1 saw this")
        trainer.step([toy_batch(ranks.device)], 7, 0.01)


if __name__ == "__main__":
    main(*sys.argv[1:])
