"""Times the loading of a training set and the planning of an epoch. Usage: scale_batches.py WORK_DIR UTTERANCES"""

import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from conformer_asr.base.outputs import write_lines
from conformer_asr.features.index import FeatureIndex
from conformer_asr.text.tokenizer import Tokenizer, train_tokenizer
from conformer_asr.train.batch_plan import plan_batches
from conformer_asr.train.examples import load_examples, split_usable

WORDS, ARKS, MEAN_FRAMES, MEAN_WORDS = 90_000, 100, 1200, 35  # as in LibriSpeech
BATCH_FRAMES = 3000  # the default; larger batches are fewer


def transcripts(frames):
    """Words of Zipf-like frequency, the common ones short."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("A"), ord("Z") + 1, (WORDS, 9), np.uint8)
    words = [row[: 2 + int(np.log(rank) * 0.6)].tobytes().decode() for rank, row in enumerate(letters, 1)]
    stream = [words[rank] for rank in (WORDS ** rng.random(2_000_000)).astype(int) - 1]
    for start, count in zip(rng.integers(len(stream) - 100, size=len(frames)), frames, strict=True):
        yield " ".join(stream[start : start + count * MEAN_WORDS // MEAN_FRAMES])


def write_tables(folder, utterances):
    frames = np.random.default_rng(1).triangular(300, 1550, 1750, utterances).astype(int)
    places = (f"{folder}/{number % ARKS}.ark:{number * 4000}" for number in range(utterances))
    for name, values in (("feats.scp", places), ("utt2num_frames", frames), ("text", transcripts(frames))):
        write_lines(folder / name, (f"sp0.9-{row // 300:05d}-{row:08d} {value}" for row, value in enumerate(values)))
    for number in range(ARKS):
        (folder / f"{number}.ark").touch()
    train_tokenizer(transcripts(frames[:5000]), 5000, folder)


def measure(work: Path, utterances: int):
    """Prints and returns each part's seconds, CPU seconds, and the process's peak memory in MB by its end."""
    figures = {}

    def timed(name, action):
        started, cpu_started = time.monotonic(), time.process_time()
        result = action()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        seconds, cpu = time.monotonic() - started, time.process_time() - cpu_started
        figures[name] = seconds, cpu, peak
        print(f"{utterances:,} utterances, {name}: {seconds:.1f} s, {cpu:.1f} CPU s, peak {peak:.0f} MB")
        return result

    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as name, ExitStack() as files:
        folder = Path(name).absolute()
        write_tables(folder, utterances)
        store = SimpleNamespace(folder=folder)  # there is no audio to check it against
        index = timed("index", lambda: FeatureIndex(store, files, checked=True))
        examples, _ = timed(
            "text", lambda: split_usable(load_examples(index, folder / "text", Tokenizer(folder)), 4000, 4)
        )
        plan = timed("planning", lambda: plan_batches(examples.frames(), BATCH_FRAMES, np.random.default_rng(0)))
        assert plan.lengths().sum() == len(examples) == utterances
    return figures


if __name__ == "__main__":
    measure(Path(sys.argv[1]), int(sys.argv[2]))
