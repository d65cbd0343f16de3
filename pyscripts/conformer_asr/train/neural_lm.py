"""Trains the neural LM, and keeps the weights that did best on dev."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from conformer_asr.base.allocator import keep_freed_memory
from conformer_asr.base.errors import UserError
from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.base.ragged import Ragged
from conformer_asr.model.hardware import has_native_bf16, is_out_of_memory
from conformer_asr.model.layers import valid_frames
from conformer_asr.model.neural_lm import NeuralLm
from conformer_asr.text.vocabulary import BOUNDARY_ID
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.batches import pad_targets
from conformer_asr.train.optimizer import Optimizer
from conformer_asr.train.schedule import learning_rate_at

_CHECKS = 20  # of the dev perplexity, in a run
_CHECKED_TOKENS = 20_000  # so that a large dev set does not take longer than training
_FEWEST_BATCHES = 32  # in an epoch: a small text gets smaller batches
_DIVERGED = 100  # a loss per token that no overfitting reaches


def cut_windows(sentences: Iterable[Sequence[int]], context: int, vocabulary_size: int) -> Ragged:
    """Each sentence between boundaries, in windows that predict at most `context` tokens, and each token once."""
    dtype = np.min_scalar_type(vocabulary_size - 1)
    bounded = (np.array([BOUNDARY_ID, *sentence, BOUNDARY_ID], dtype) for sentence in sentences)
    return Ragged.from_bytes(
        (row[start : start + context + 1].tobytes() for row in bounded for start in range(0, len(row) - 1, context)),
        dtype,
    )


def count_targets(windows: Ragged) -> int:
    return int(windows.lengths().sum()) - len(windows)


def train_neural_lm(
    text: Ragged, dev: Ragged, config: NeuralLmConfig, vocabulary_size: int, seed: int, device: torch.device
) -> NeuralLm:
    keep_freed_memory()
    torch.manual_seed(seed)
    dev = dev.select(slice(None, None, math.ceil(count_targets(dev) / _CHECKED_TOKENS)))
    try:
        model = NeuralLm(config, vocabulary_size).to(device)
        _fit(model, text, dev, np.random.default_rng(seed))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError("The neural LM ran out of memory. Lower batch_tokens or the sizes in its config.") from None
    return model.cpu().eval()


def _fit(model: NeuralLm, text: Ragged, dev: Ragged, random: np.random.Generator) -> None:
    config, tokens = model.config, count_targets(text)
    epochs, batch_tokens = config.epochs_for(tokens), min(config.batch_tokens, tokens // _FEWEST_BATCHES)
    budget = epochs * tokens
    parameters = sum(parameter.numel() for parameter in model.parameters())
    print(
        f"Training {parameters:,} parameters on {model.output.weight.device}: {epochs:.3g} epochs of {tokens:,} tokens"
    )
    optimizer = Optimizer(model, config.optimizer)
    best_loss, best_weights = _dev_loss(model, dev), deepcopy(model.state_dict())
    seen = checks = 0
    for batch in _endless_batches(text, batch_tokens, random):
        targets = count_targets(batch)
        share = (seen + min(targets, budget - seen) / 2) / budget  # the step's middle, as the rate is 0 at both ends
        _step(model, optimizer, batch, learning_rate_at(share, config.optimizer))
        seen += targets
        if seen < budget * (checks + 1) / _CHECKS and seen < budget:
            continue
        checks = int(_CHECKS * seen / budget)
        loss = _dev_loss(model, dev)
        if not loss < _DIVERGED:
            raise UserError("The neural LM's training diverged. Lower optimizer.learning_rate in its config.")
        print(f"{min(seen / budget, 1):4.0%} done: dev perplexity {math.exp(loss):.3f}")
        if loss < best_loss:
            best_loss, best_weights = loss, deepcopy(model.state_dict())
        if seen >= budget:
            break
    model.load_state_dict(best_weights)


def _endless_batches(text: Ragged, batch_tokens: int, random: np.random.Generator) -> Iterator[Ragged]:
    while True:
        yield from map(text.select, plan_batches(text.lengths(), batch_tokens, random))


def _step(model: NeuralLm, optimizer: Optimizer, batch: Ragged, learning_rate: float) -> None:
    device = model.output.weight.device
    with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bf16(device)):
        loss = _summed_loss(model.train(), batch) / count_targets(batch)
    loss.backward()
    optimizer.clip(optimizer.gradient_norm())
    optimizer.step(learning_rate)
    model.zero_grad()


@torch.no_grad()
def _dev_loss(model: NeuralLm, dev: Ragged) -> float:
    batches = map(dev.select, plan_batches(dev.lengths(), model.config.batch_tokens))
    return sum(_summed_loss(model.eval(), batch).item() for batch in batches) / count_targets(dev)


def _summed_loss(model: NeuralLm, batch: Ragged) -> Tensor:
    ids, lengths = pad_targets(list(batch), model.output.weight.device)
    return -(model(ids) * valid_frames(lengths - 1, ids.shape[1] - 1)[:, :, 0]).sum()
