"""The CPU cost of loading training batches, in each mode of augmentation.

Usage: python tests/bench/loading.py DATA_DIR LANG_DIR NOISE_DIR RIR_DIR
DATA_DIR has been through steps/make_fbank.sh both with and without --arks false.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.features.experiment_sounds import open_index
from conformer_asr.features.store import FeatureStore
from conformer_asr.text.tokenizer import Tokenizer
from conformer_asr.train.augment import SpecAugment
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.batches import load_batch
from conformer_asr.train.examples import load_examples
from conformer_asr.train.joining import epoch_examples

WARPS = {"time_warp": 0.4, "frequency_warp": 2.5, "equaliser": 0.7}


def speed(data: Path, lang: Path, config: TrainConfig) -> float:
    """Seconds of audio for each CPU second, over one epoch."""
    fbank, random = FbankConfig(), np.random.default_rng(0)
    with ExitStack() as files, tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(data, fbank, arks=config.augment.uses_arks)
        index = open_index(store, files, config.augment, Experiment(Path(folder)))
        examples = load_examples(index, data / "text", Tokenizer(lang))
        augment = SpecAugment(config.spec_augment, np.zeros(fbank.dim, np.float32), fbank, random)
        started = time.process_time()
        examples = epoch_examples(examples, config, fbank, 0, 1)
        for batch in plan_batches(examples.frames(), 3000, random):
            load_batch(examples.select(batch), torch.device("cpu"), augment)
        return examples.frames().sum() / fbank.frames_per_second / (time.process_time() - started)


if __name__ == "__main__":
    data, lang, noise, rooms = (Path(name).absolute() for name in sys.argv[1:])
    sounds = {"noise_dir": str(noise), "rir_dir": str(rooms)}
    for name, settings in {
        "arks": {},
        "arks, warps and equaliser": {"spec_augment": WARPS},
        "arks, half joined": {"augment": {"join_share": 0.5}},
        "on the fly": {"augment": {"on_the_fly": True}},
        "on the fly, noise and reverberation": {"augment": sounds},
        "the same on every utterance": {"augment": sounds | {"noise_probability": 1, "rir_probability": 1}},
    }.items():
        print(f"{name}: {speed(data, lang, TrainConfig(**settings)):,.0f}x real time")
