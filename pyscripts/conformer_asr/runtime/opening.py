"""Gives a model's decoder the LMs and hotwords of a search, for bundles and experiments alike."""

from dataclasses import replace

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Tuned
from conformer_asr.runtime.neural_lm import open_neural_lm
from conformer_asr.search.searcher import Searcher
from conformer_asr.text.lm import open_lm
from conformer_asr.text.vocabulary import Vocabulary


def open_searcher(bare: Searcher, has_ctc: bool, vocabulary: Vocabulary, tuned: Tuned, model: object) -> Searcher:
    """Refuses a search that `model` cannot run. Every file is opened, so that other weights can be tried later."""
    search = tuned.search
    has_decoder = bare.decoder or bare.stepper
    problem = ""
    if not has_ctc and search.method != "attention":
        problem = "It has no CTC head. Use the method attention."
    elif not has_decoder and (search.decoder_leads or (search.method == "ctc" and search.attention_weight)):
        problem = "It has no decoder. Use the method greedy, or ctc with an attention_weight of 0."
    elif search.decoder_leads and not bare.stepper:
        problem = "It was exported by an earlier release, whose decoder only rescores. Export it again (stage 7)."
    elif search.lm_weight and not tuned.lm:
        problem = "It has no LM. Name one, or set lm_weight to 0."
    elif search.neural_lm_weight and not tuned.neural_lm:
        problem = "It has no neural LM. Name one, or set neural_lm_weight to 0."
    if problem:
        raise UserError(f"{model} cannot run this search: {search.describe()}. {problem}")
    return replace(
        bare,
        lm=open_lm(tuned.lm, vocabulary) if tuned.lm else None,
        neural_lm=open_neural_lm(tuned.neural_lm, vocabulary) if tuned.neural_lm else None,
    )
