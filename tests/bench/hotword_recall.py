"""Recall, false alarms and WER of the CTC beam search, with and without hotwords.

The hotwords are the words of DATA that the training transcripts lack, and distractors that occur in neither. Chinese
has no spaces, so there a hotword is three characters of which training never saw two side by side.
Usage: PYTHONPATH=tests python tests/bench/hotword_recall.py EXPERIMENT DATA DISTRACTOR_TEXT
"""

import argparse
import random
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.textfile import iter_lines
from conformer_asr.data.tables import read_table
from conformer_asr.score.align import word_units
from conformer_asr.text.hotwords import Hotwords
from conformer_asr.text.lm import open_lm
from conformer_asr.text.normalise import is_han
from conformer_asr.text.vocabulary import Vocabulary
from posteriors import decode, error_rate, posteriors_of

MIN_LETTERS = 4


def terms(text):
    """Words, and runs of three Chinese characters."""
    units = word_units(text)
    triples = ["".join(three) for three in zip(units, units[1:], units[2:], strict=False) if all(map(is_han, three))]
    return [unit for unit in units if len(unit) >= MIN_LETTERS] + triples


def unseen_terms(lines, training, vocabulary):
    seen = {unit for line in training for unit in word_units(line)}
    pairs = {pair for line in training for pair in pairwise(word_units(line)) if all(map(is_han, pair))}
    alphabet, unseen = vocabulary.alphabet(), set()
    for line in lines:
        new = [
            term
            for term in terms(line)
            if set(term) <= alphabet and term not in seen and pairs.isdisjoint(pairwise(term))
        ]
        unseen.update(new[:1] if new and is_han(new[0][0]) else new)  # runs of characters overlap
    return unseen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("data", type=Path, help="a set with a train beside it, such as data/librispeech/dev")
    parser.add_argument("distractor_text", type=Path, help="sentences to draw the distractors from")
    parser.add_argument("--distractors", type=int, default=1000)
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 0.25, 0.5, 0.75, 1, 1.5])
    parser.add_argument("--lm", type=Path, help="with --lm-weight and --length-bonus, in place of the tuned search")
    parser.add_argument("--lm-weight", type=float, default=0.5)
    parser.add_argument("--length-bonus", type=float, default=1)
    options = parser.parse_args()
    search, lm_path = SearchConfig(lm_weight=options.lm_weight, length_bonus=options.length_bonus), options.lm
    if not lm_path:
        search, lm_path = Experiment(options.experiment).load_search()[:2]
    vocabulary = Vocabulary.load(options.experiment / "lang")
    lm = open_lm(lm_path, vocabulary)
    posteriors, references, seconds = posteriors_of(options.experiment, options.data)

    training = list(read_table(options.data.with_name("train") / "text").values())
    spoken = [Counter(terms(reference)) for reference in references]
    targets = unseen_terms(references, training, vocabulary)
    others = unseen_terms((line for _, line in iter_lines(options.distractor_text)), training, vocabulary)
    others = sorted(others.difference(*spoken))
    listed = targets.union(random.Random(0).sample(others, min(options.distractors, len(others))))
    if not targets:
        parser.error(f"training saw every word of {options.data}")
    hotwords = Hotwords(listed, vocabulary)
    occurrences = sum(count for counts in spoken for term, count in counts.items() if term in targets)
    print(f"{len(targets)} hotwords, spoken {occurrences} times, and {len(listed) - len(targets)} distractors\n")
    print("| Hotword weight | Recall % | False alarms | WER | Seconds of audio per CPU second |\n|---|---|---|---|---|")
    for weight in options.weights:
        started = time.process_time()
        texts = decode(posteriors, vocabulary, search.model_copy(update={"hotword_weight": weight}), lm, hotwords)
        speed = seconds / (time.process_time() - started)
        written = [Counter(term for term in terms(text) if term in listed) for text in texts]
        hits = sum((said & found).total() for said, found in zip(spoken, written, strict=True))
        alarms = sum(found.total() for found in written) - hits
        rate = error_rate(references, texts)
        print(f"| {weight:g} | {100 * hits / occurrences:.1f} | {alarms} | {rate:.2f} | {speed:.0f} |")


if __name__ == "__main__":
    main()
