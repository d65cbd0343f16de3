"""A trained model's posteriors, for benchmarks of the search alone."""

import editdistance
import numpy as np

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table
from conformer_asr.score.align import word_units
from conformer_asr.search.beam import PrefixBeamSearch
from conformer_asr.search.fusion import Fusion


def posteriors_of(experiment, data_dir, limit=None):
    """Each utterance's (frames, tokens) log-posteriors and its reference, and the seconds that they last in all."""
    from conformer_asr.decode.torch_model import torch_recognizer

    model = torch_recognizer(Experiment(experiment), Tuned(SearchConfig()))
    texts, signals = read_table(data_dir / "text"), list(read_signals(data_dir).items())
    posteriors, references, seconds = [], [], 0
    for utterance in load_groups(group_by_recording(spread_sample(signals, limit or len(signals)))):
        pieces = [piece.log_probs for piece in model.pieces(model.fbank.of_utterance(utterance))]
        if pieces:
            posteriors.append(np.concatenate(pieces))
            references.append(texts[utterance.id])
            seconds += utterance.seconds(model.fbank.config)
    return posteriors, references, seconds


def decode(posteriors, vocabulary, config, lm=None, hotwords=None):
    texts = []
    for log_probs in posteriors:
        search = PrefixBeamSearch(config.beam, Fusion(config, lm, hotwords))
        search.advance(log_probs)
        texts.append(vocabulary.decode(search.finish()[0].tokens))
    return texts


def error_rate(references, texts):
    references = list(map(word_units, references))
    errors = sum(editdistance.eval(units, word_units(text)) for units, text in zip(references, texts, strict=True))
    return 100 * errors / sum(map(len, references))
