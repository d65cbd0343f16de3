"""Decodes stored posteriors with each setting of a list, and prints the texts and the CPU time as JSON.

Usage: ctc_search_sides.py ours|pyctcdecode POSTERIORS LANG_DIR ARPA SETTINGS
"""

import gc
import json
import sys
import time
from pathlib import Path

import numpy as np

BEAM = 10


def ours(lang, arpa):
    from conformer_asr.base.config import SearchConfig
    from conformer_asr.text.lm import open_lm
    from conformer_asr.text.vocabulary import Vocabulary
    from posteriors import decode

    vocabulary = Vocabulary.load(lang)
    lm = open_lm(arpa, vocabulary)
    return lambda posteriors, setting: decode(posteriors, vocabulary, SearchConfig(beam=BEAM, **setting), lm)


def pyctcdecode(lang, arpa):
    """With the LM's word list, its own pruning floors, and the pruning of histories that `decode` turns on."""
    from pyctcdecode import build_ctcdecoder

    labels = [line.split()[0] for line in (lang / "tokens.txt").read_text().splitlines()]
    decoder = build_ctcdecoder(["", *labels[1:]], str(arpa))

    def decode(posteriors, setting):
        decoder.reset_params(**setting)
        return [decoder.decode(log_probs, beam_width=BEAM) for log_probs in posteriors]

    return decode


def main(side, stored, lang, arpa, settings):
    decode = {"ours": ours, "pyctcdecode": pyctcdecode}[side](Path(lang), Path(arpa))
    posteriors = list(np.load(stored).values())
    gc.collect()  # of what loading left behind
    started = time.process_time()
    texts = [decode(posteriors, setting) for setting in json.loads(settings)]
    print(json.dumps({"texts": texts, "seconds": time.process_time() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
