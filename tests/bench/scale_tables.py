"""Times the data-directory tools on synthetic tables shaped like LibriSpeech's. No audio is needed.

Usage: . ./path.sh; python tests/bench/scale_tables.py [--utterances 300000 3000000] [--tools validate split]
The tables go under $TMPDIR, and are deleted. Three million utterances need about 10 GB there.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

UTILS = Path(__file__).resolve().parents[2] / "utils"
WORDS_PER_UTTERANCE = 35
UTTERANCES_PER_SPEAKER = 120
COMMANDS = {
    "validate": "validate_data_dir.sh data",
    "split": "split_data.sh data 32",
    "fix": "fix_data_dir.sh data",
    "subset": "subset_data_dir.sh --shortest data {half} new",
    "perturb": "perturb_data_dir_speed_3way.sh data new",
}


def write_tables(folder, count):
    rng = random.Random(0)
    words = ["".join(rng.choices("ETAOINSHRDLU", k=rng.randint(2, 7))) for _ in range(5000)]
    sentences = [" ".join(rng.choices(words, k=WORDS_PER_UTTERANCE)) for _ in range(5000)]
    folder.mkdir()
    with ExitStack() as stack:
        names = ("wav.scp", "text", "utt2spk", "utt2dur", "spk2utt")
        wav, text, utt2spk, utt2dur, spk2utt = (stack.enter_context((folder / name).open("w")) for name in names)
        for first in range(0, count, UTTERANCES_PER_SPEAKER):
            speaker, chapter = f"{first // UTTERANCES_PER_SPEAKER:05d}", rng.randint(100000, 999999)
            keys = [f"{speaker}-{chapter}-{index:04d}" for index in range(min(UTTERANCES_PER_SPEAKER, count - first))]
            spk2utt.write(f"{speaker} {' '.join(keys)}\n")
            for key in keys:
                wav.write(f"{key} /export/corpora/LibriSpeech/train-other-500/{speaker}/{chapter}/{key}.flac\n")
                text.write(f"{key} {rng.choice(sentences)}\n")
                utt2spk.write(f"{key} {speaker}\n")
                utt2dur.write(f"{key} {rng.uniform(1, 17):.4f}\n")


def measure(command, folder):
    """CPU seconds, seconds on the clock, and peak megabytes (Linux counts kilobytes)."""
    script, *arguments = command.split()
    start = time.monotonic()
    process = subprocess.Popen([UTILS / script, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--utterances", type=int, nargs="+", default=[300_000, 3_000_000])
    parser.add_argument("--tools", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    print("utterances tool        CPU s  clock s  peak MB")
    for count in options.utterances:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder / "data", count)
            for tool in options.tools:
                cpu, clock, peak = measure(COMMANDS[tool].format(half=count // 2), folder)
                print(f"{count:10,} {tool:9} {cpu:7.1f} {clock:8.1f} {peak:8.0f}", flush=True)
                for output in (folder / "new", folder / "data" / "split32"):
                    shutil.rmtree(output, ignore_errors=True)


if __name__ == "__main__":
    main()
