"""Scores token sequences with a stored neural LM, on ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import read_versioned
from conformer_asr.base.outputs import content_digest
from conformer_asr.base.settings import Settings
from conformer_asr.search.searcher import SentenceScorer
from conformer_asr.text.vocabulary import BOUNDARY_ID, Vocabulary

CARD_FILE, GRAPH_FILE, REPORT_FILE = NEURAL_LM_FILES = ("neural_lm.json", "neural_lm.onnx", "neural_lm.txt")
NEURAL_LM_FORMAT = 1


class NeuralLmCard(Settings):
    format_version: int = NEURAL_LM_FORMAT
    checksum: str  # of the graph
    context: int = Field(ge=2)  # the most tokens that it predicts in one pass
    tokens: list[str]


def neural_lm_files(folder: Path) -> list[Path]:
    """The files of the neural LM in `folder`, which may be a bundle. Empty if it has none."""
    return [folder / name for name in NEURAL_LM_FILES if (folder / name).exists()]


def open_neural_lm(folder: Path, vocabulary: Vocabulary) -> SentenceScorer:
    from conformer_asr.runtime.session import open_session

    context = _checked_card(folder, vocabulary).context
    session = open_session(folder / GRAPH_FILE, threads=1)

    def log_probability(sentence: Sequence[int]) -> float:
        """Each sentence runs alone, so no other can change its score. A long one runs in windows that overlap."""
        tokens = np.array([[BOUNDARY_ID, *sentence, BOUNDARY_ID]], np.int64)
        total, scored = 0.0, 0
        while scored <= len(sentence):
            start = max(0, scored - context // 2)
            log_probs = session.run(None, {"tokens": tokens[:, start : start + context + 1]})[0][0]
            total += float(log_probs[scored - start :].sum())
            scored = start + context
        return total

    return lambda sentences: list(map(log_probability, sentences))


def _checked_card(folder: Path, vocabulary: Vocabulary) -> NeuralLmCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise UserError(f"{folder} holds no neural LM: it has no {CARD_FILE}. steps/train_neural_lm.sh trains one.")
    card = NeuralLmCard.parse(read_versioned(path, NEURAL_LM_FORMAT), path)
    if content_digest(folder / GRAPH_FILE) != card.checksum:
        raise UserError(f"{folder / GRAPH_FILE} is missing or changed. Copy or train the neural LM again.")
    if card.tokens != vocabulary.tokens:
        raise UserError(
            f"The neural LM in {folder} was trained for other tokens than this model's. "
            "Train one with steps/train_neural_lm.sh and the model's lang folder."
        )
    return card
