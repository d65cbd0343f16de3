"""CTC prefix beam 10 with a word 3-gram, against pyctcdecode on the same posteriors and the same LM.

DATA is a set of a corpus, such as data/an4/test. The LM comes from the train beside it, and each side's weights are
tuned on the dev beside it. Each timing is a new process, so no cache has seen the utterances.
"""

import json
import statistics
import sys
from itertools import product
from pathlib import Path

import numpy as np

from posteriors import error_rate, posteriors_of
from processes import output_of
from support import ROOT, TOOLS

PYTHONS = {"ours": sys.executable, "pyctcdecode": TOOLS / "pyctcdecode/bin/python"}
GRIDS = {
    "ours": {"lm_weight": [0.2, 0.4, 0.6, 0.8], "length_bonus": [0, 1, 2, 3]},
    "pyctcdecode": {"alpha": [0.2, 0.4, 0.6, 0.8], "beta": [0.0, 1.0, 2.0, 3.0], "unk_score_offset": [-10.0, -4.0]},
}
TUNING_UTTERANCES = 100
TIMINGS = 3


def ctc_search(work, options):
    lang, train, dev = options.experiment / "lang", options.data.with_name("train"), options.data.with_name("dev")
    lm_options = ["--lm-unit", "word", "--order", 3, "--lm-text", options.lm_text]
    output_of(ROOT / "steps/train_lm.sh", *lm_options, lang, train, dev, work / "lm")
    dev_posteriors, dev_references, _ = posteriors_of(options.experiment, dev, TUNING_UTTERANCES)
    posteriors, references, seconds = posteriors_of(options.experiment, options.data)
    np.savez(work / "dev.npz", *dev_posteriors)
    np.savez(work / "timed.npz", *posteriors)

    def decode(side, stored, settings):
        script = Path(__file__).with_name("ctc_search_sides.py")
        arguments = [side, work / stored, lang, work / "lm/lm.arpa", json.dumps(settings)]
        return json.loads(output_of(PYTHONS[side], script, *arguments))

    tuned = {}
    for side, grid in GRIDS.items():
        settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        errors = [error_rate(dev_references, texts) for texts in decode(side, "dev.npz", settings)["texts"]]
        tuned[side] = settings[np.argmin(errors)]
        print(f"{side}: {tuned[side]}, dev WER {min(errors):.2f}", file=sys.stderr)
    # The sides take turns, so that a change in the machine's load falls on both.
    rounds = [[decode(side, "timed.npz", [setting]) for side, setting in tuned.items()] for _ in range(TIMINGS)]
    speeds = [seconds / statistics.median(run["seconds"] for run in runs) for runs in zip(*rounds, strict=True)]
    rates = [error_rate(references, run["texts"][0]) for run in rounds[0]]
    title = f"CTC beam 10 with a word 3-gram, {options.data}: WER {rates[0]:.2f} against {rates[1]:.2f}"
    return title, "pyctcdecode", *speeds
