"""How well word confidences separate right words from wrong ones, in folders that steps/decode.sh wrote.

Usage: python tests/bench/confidence.py DECODE_DIR...
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from conformer_asr.base.outputs import read_json
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import TO_THE_END, Clip
from conformer_asr.data.tables import read_table
from conformer_asr.runtime.recordings import ctm_names
from conformer_asr.score.align import CORRECT, DELETION, align, word_units


def judged_words(folder):
    """The confidence of each word of the CTM, and whether it is right."""
    data = folder / read_json(folder / "decode.json")["data"]
    channels, rows, references = defaultdict(list), [], read_table(data / "text")
    for line in (folder / "ctm").read_text().splitlines():
        recording, channel, start, length, word, confidence = line.split()
        channels[recording, channel].append((float(start) + float(length) / 2, word, float(confidence)))
    for key, signal in read_signals(data).items():
        names, segment = (ctm_names(key, signal), signal.segment) if isinstance(signal, Clip) else ((key, "A"), None)
        _, start, end = segment or ("", 0, TO_THE_END)
        words = [one for one in channels[names] if start <= one[0] and (one[0] < end or end == TO_THE_END)]
        edits = [one for one in align(word_units(references[key]), [one[1] for one in words]) if one.kind != DELETION]
        rows += [(word[2], edit.kind == CORRECT) for word, edit in zip(words, edits, strict=True)]
    confidences, right = np.array(rows).T
    return confidences, right > 0


def area_under_curve(confidences, right):
    """The chance that a right word has a higher confidence than a wrong one."""
    wrong = np.sort(confidences[~right])
    below = sum(np.searchsorted(wrong, confidences[right], side) for side in ("left", "right"))
    return below.mean() / 2 / len(wrong)


def normalised_cross_entropy(confidences, right):
    """NIST's NCE: above 0 if, taken as probabilities, they say more than the share of right words does."""

    def entropy(chances):
        return -np.log(np.where(right, chances, 1 - chances)).mean()

    return 1 - entropy(np.clip(confidences, 1e-3, 1 - 1e-3)) / entropy(right.mean())


def main():
    print("| Decoding | Words | Wrong | AUC | NCE | Right % at 0.9 or more | Right % below 0.7 |")
    print("|---" * 7 + "|")
    for folder in map(Path, sys.argv[1:] or sys.exit(__doc__)):
        confidences, right = judged_words(folder)
        measures = [f"{measure(confidences, right):.2f}" for measure in (area_under_curve, normalised_cross_entropy)]
        shares = [f"{100 * right[part].mean():.1f} of {part.sum()}" for part in (confidences >= 0.9, confidences < 0.7)]
        print("|", " | ".join(map(str, [folder, len(right), (~right).sum(), *measures, *shares])), "|")


if __name__ == "__main__":
    main()
