"""The WER of a data directory as utterances and joined into one recording, and the memory that a long file takes."""

import argparse
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import editdistance
import numpy as np
import soundfile

from conformer_asr.data.audio import Audio
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table
from conformer_asr.decode.decoding import open_system
from conformer_asr.score.align import word_units

RATE = 16000
# A process's peak starts at that of its parent, so a small one stands between us and the command.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB")
"""


def error_rate(utterances, hypothesis):
    reference = word_units(" ".join(text for _, text in utterances))
    return 100 * editdistance.eval(reference, word_units(hypothesis)) / len(reference)


def compare(model, utterances, orders):
    """The order moves the cuts and the frames, and so the WER by chance. The first is the data directory's own."""
    transcribe = open_system(model, None).recognizer.transcribe
    precut = error_rate(utterances, " ".join(transcribe(Audio(samples, RATE)) for samples, _ in utterances))
    joined, random = [], np.random.default_rng(0)
    for _ in range(orders):
        recording = Audio(np.concatenate([samples for samples, _ in utterances]), RATE)
        joined.append(error_rate(utterances, transcribe(recording)))
        utterances = [utterances[place] for place in random.permutation(len(utterances))]
    each = ", ".join(f"{rate:.2f}" for rate in joined)
    print(f"{model}: WER {precut:.2f} as utterances, {np.mean(joined):.2f} as one recording ({each})")


def measure_memory(bundle, utterances, minutes):
    with tempfile.TemporaryDirectory() as folder:
        path, said = Path(folder, "long.wav"), []
        with soundfile.SoundFile(path, "w", RATE, 1) as file:
            for utterance in cycle(utterances):
                if file.frames >= 60 * minutes * RATE:
                    break
                file.write(utterance[0])
                said.append(utterance)
        command = ["conformer-asr", "transcribe", "--threads", "1", bundle, path]
        line, cost = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True).splitlines()
    text = line.partition("\t")[2]
    print(f"{bundle}: {minutes:g} minutes: WER {error_rate(said, text):.2f}, {cost}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help="bundles or tuned experiments")
    parser.add_argument("--orders", type=int, default=4, help="how many orders of the utterances to join")
    parser.add_argument("--limit", type=int, help="use only the first so many utterances")
    parser.add_argument("--minutes", type=float, nargs="+", help="instead, repeat them into files so long (bundles)")
    options = parser.parse_args()
    texts = read_table(options.data / "text")
    groups = group_by_recording(list(read_signals(options.data).items())[: options.limit])
    utterances = [(one.content.resampled(RATE, one.speed), texts[one.id]) for one in load_groups(groups)]
    for model in options.models:
        for minutes in options.minutes or ():
            measure_memory(model, utterances, minutes)
        if not options.minutes:
            compare(model, utterances, options.orders)


if __name__ == "__main__":
    main()
