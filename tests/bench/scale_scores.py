"""Times scoring and its reports on a synthetic set: 20 words an utterance, 15% of them wrong, 5,000 speakers.

Usage: . ./path.sh; PYTHONPATH=tests python tests/bench/scale_scores.py [--utterances 100000] FOLDER
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from pathlib import Path

from scale_tables import measure
from scored import add_decoding, garbled, make_experiment, make_set
from support import write_noise

COMMANDS = {
    "score": "../steps/score.sh test/text exp/decode_test/text exp/decode_test",
    "score nolm": "../steps/score.sh test/text exp/decode_test_nolm/text exp/decode_test_nolm",
    "report": "../steps/write_results.sh exp",
    "report again": "../steps/write_results.sh exp",
    "results": "conformer-asr results",
    "compare": "conformer-asr compare exp/decode_test exp/decode_test_nolm",
}


def write_experiment(folder, count):
    rng = random.Random(0)
    words = ["".join(rng.choices("ETAOINSHRDLU", k=rng.randint(2, 7))) for _ in range(20_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    keys = [f"{index % 5000:04}-{index}" for index in range(count)]
    texts = {key: " ".join(rng.choices(words, cum_weights=zipf, k=rng.randint(2, 38))) for key in keys}
    audio = dict.fromkeys(keys, write_noise(folder / "noise.wav", 15))
    seconds = {key: 0.4 * len(text.split()) for key, text in texts.items()}
    data = make_set(folder / "test", texts, wav_scp=audio, utt2spk={key: key[:4] for key in keys}, utt2dur=seconds)
    experiment = make_experiment(folder / "exp")
    for suffix in ("", "_nolm"):
        add_decoding(experiment, data, garbled(rng, texts, 0.15, words), suffix, scored=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--utterances", type=int, default=100_000)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir()
    with ProcessPoolExecutor(1) as pool:  # its memory would otherwise count in the commands' peaks
        pool.submit(write_experiment, options.folder.absolute(), options.utterances).result()
    print("command        CPU s  peak MB")
    for name, command in COMMANDS.items():
        cpu, _, peak = measure(command, options.folder)
        print(f"{name:13} {cpu:6.1f} {peak:8.0f}", flush=True)
    print(f"report.html has {(options.folder / 'exp/report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
