"""A toy corpus and model, and faults to plant in it, for the tests of training."""

import itertools
import math

import pytest
import torch
import yaml

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.data.tables import write_table
from conformer_asr.features.index import FeatureIndex
from conformer_asr.features.store import FeatureStore
from conformer_asr.model.network import Network
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.train.batches import Batch, pad_targets
from conformer_asr.train.examples import load_examples, split_usable
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.ranks import Ranks
from conformer_asr.train.stepper import NON_FINITE, OUT_OF_MEMORY
from conformer_asr.train.trainer import Trainer
from support import ROOT, TOY_MODEL, run, write_noise

EPOCHS = 12
SETTINGS = {"model": TOY_MODEL, "epochs": EPOCHS, "batch_seconds": 3}


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs a CUDA GPU ({count} of them)")


def toy_corpus(folder):
    """Chinese transcripts on noise, 21 in 7 batches. Gives the command that trains, less EXP_DIR."""
    lines = ["你好", "我们用 WIFI", "好的", ""] * 5 + ["我们好的你好" * 3]
    texts = {f"u{number:02d}": text for number, text in enumerate(lines)}
    tables = {
        "text": texts,
        "wav.scp": {key: write_noise(folder / f"{key}.wav", seed=number) for number, key in enumerate(texts)},
        "utt2spk": dict.fromkeys(texts, "u"),
        "spk2utt": {"u": " ".join(texts)},
        "utt2dur": dict.fromkeys(texts, 1),
    }
    for name, table in tables.items():
        write_table(folder / "data" / name, table)
    (folder / "train.yaml").write_text(yaml.safe_dump(SETTINGS))
    run(ROOT / "steps/make_fbank.sh", "data", cwd=folder)
    run(ROOT / "steps/train_tokens.sh", "data", "lang", cwd=folder)
    return [ROOT / "steps/train.sh", "--device", "cpu", "--config", "train.yaml", "data", "data", "lang"]


def toy_examples(folder, files):
    index = FeatureIndex(FeatureStore(folder / "data", FbankConfig()), files)
    return split_usable(load_examples(index, folder / "data/text", Tokenizer(folder / "lang")), 1000, 4)[0]


def toy_trainer(ranks=None, **settings):
    torch.manual_seed(0)
    config = TrainConfig(**{**SETTINGS, "precision": "fp32", **settings})
    objective = JointLoss(Network(config.model, 80, 32), config.loss)
    return Trainer(objective, config, FbankConfig(), ranks or Ranks(torch.device("cpu")))


def toy_batch(device, seed=0):
    """It has 7 + seed targets, with the end marks."""
    features = torch.randn(2, 60, 80, generator=torch.Generator().manual_seed(seed))
    targets = pad_targets([[3, 4, 5], range(6, 8 + seed)], device)
    return Batch(features.to(device), torch.tensor([60, 45]).to(device), targets, targets)


def copy_state(trainer):
    tensors = trainer.objective.state_dict() | trainer.optimizer.state_tensors()
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}


def assert_state_is(trainer, state):
    torch.testing.assert_close(copy_state(trainer), state, atol=0, rtol=0)


def at_step(trainer, number, action):
    """Runs `action` within that step of this process."""
    steps, step = itertools.count(1), trainer.step

    def hooked(*arguments):
        if next(steps) == number:
            action()
        return step(*arguments)

    trainer.step = hooked


def without_trial(trainer):
    """Leaves out the trial of the largest batches."""
    trainer.fits_in_memory = lambda _: True
    return trainer


def exhaust_memory(tensor):
    return tensor.new_empty(1 << 56)


# Forward faults come after BatchNorm has run, and backward ones after most gradients are done.
def memory_forward(network):
    return network.ctc.register_forward_hook(lambda _module, _inputs, output: exhaust_memory(output))


def memory_backward(network):
    return network.encoder.frontend.first.weight.register_hook(exhaust_memory)


def infinite_forward(network):
    return network.encoder.frontend.register_forward_hook(lambda _module, _inputs, output: output * math.inf)


def infinite_backward(network):
    return network.encoder.frontend.first.weight.register_hook(lambda gradient: gradient * math.inf)


FAULTS = [
    (OUT_OF_MEMORY, memory_forward),
    (OUT_OF_MEMORY, memory_backward),
    (NON_FINITE, infinite_forward),
    (NON_FINITE, infinite_backward),
]
