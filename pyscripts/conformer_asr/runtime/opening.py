"""Gives a model's decoder the LMs and hotwords of a search, for bundles and experiments alike."""

from dataclasses import replace

from conformer_asr.base.experiment import Tuned
from conformer_asr.runtime.neural_lm import open_neural_lm
from conformer_asr.search.searcher import Searcher
from conformer_asr.text.hotwords import load_hotwords
from conformer_asr.text.lm import open_lm
from conformer_asr.text.vocabulary import Vocabulary


def open_searcher(bare: Searcher, has_ctc: bool, vocabulary: Vocabulary, tuned: Tuned, model: object) -> Searcher:
    """Refuses a search that `model` cannot run. Every file is opened, so that other weights can be tried later."""
    searcher = replace(
        bare,
        lm=open_lm(tuned.lm, vocabulary) if tuned.lm else None,
        hotwords=load_hotwords(tuned.hotwords, vocabulary) if tuned.hotwords else None,
        neural_lm=open_neural_lm(tuned.neural_lm, vocabulary) if tuned.neural_lm else None,
    )
    searcher.refuse_impossible(tuned.search, has_ctc, model)
    return searcher
