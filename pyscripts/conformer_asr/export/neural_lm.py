"""Writes the neural LM as an ONNX graph, with the card that says what it is for."""

from pathlib import Path

import torch

from conformer_asr.base.outputs import content_digest, write_json
from conformer_asr.export.graphs import export_graph
from conformer_asr.model.neural_lm import NeuralLm
from conformer_asr.runtime.neural_lm import CARD_FILE, GRAPH_FILE, NeuralLmCard
from conformer_asr.text.vocabulary import Vocabulary


def export_neural_lm(model: NeuralLm, vocabulary: Vocabulary, folder: Path) -> None:
    graph = folder / GRAPH_FILE
    axes = {"tokens": {1: "length"}, "log_probs": {1: "predictions"}}
    export_graph(model, {"tokens": torch.zeros(1, 6, dtype=torch.int64)}, ["log_probs"], axes, graph)
    card = NeuralLmCard(checksum=content_digest(graph), context=model.config.context, tokens=vocabulary.tokens)
    write_json(folder / CARD_FILE, card.as_dict())
