"""Chooses the LM weight, the length bonus and the attention weight on dev."""

from itertools import product
from pathlib import Path
from typing import Any, Literal

import editdistance
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformer_asr.base.config import DecodeConfig, SearchConfig
from conformer_asr.base.errors import raise_problems
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.base.jobs import job_share, spread_sample
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.base.outputs import write_lines
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.score.align import word_units


class Grid:
    """The candidates. An LM weight of 0 is always among them, so an LM that hurts is switched off."""

    def __init__(self, config: DecodeConfig, model: ModelConfig) -> None:
        # A model with one head leaves nothing to weigh against it.
        attention_weights = config.attention_weights if model.decoder_layers else [0.0]
        method: Literal["ctc", "attention"] = "ctc"
        if not model.ctc_head:
            method, attention_weights = "attention", [1.0]
        axes = [
            sorted({0.0, *config.lm_weights}),
            sorted({*config.length_bonuses}),
            sorted({*attention_weights}),
        ]
        self.shape = tuple(map(len, axes))
        self.points = [
            SearchConfig(method=method, beam=config.beam, lm_weight=lm, length_bonus=bonus, attention_weight=attention)
            for lm, bonus, attention in product(*axes)
        ]

    def best(self, errors: np.ndarray) -> int:
        """The point with the fewest errors. Ties are common on a small dev set: the best neighbourhood wins them."""
        padded = np.pad(errors.reshape(self.shape), 1, mode="edge")
        neighbourhoods = sliding_window_view(padded, (3, 3, 3)).sum(axis=(3, 4, 5))
        return int(np.lexsort((neighbourhoods.ravel(), errors))[0])


def tune_share(
    recognizer: Recognizer, config: DecodeConfig, model: ModelConfig, dev: Path, job: int, jobs: int
) -> dict[str, Any]:
    """The errors at each point of the grid. The encoder runs once for all points."""
    points = Grid(config, model).points
    errors = np.zeros(len(points), int)
    words = 0
    signals, references = read_signals(dev), read_table(dev / "text")
    raise_problems(f"In {dev}, these utterances lack audio or text:", sorted(signals.keys() ^ references.keys()))
    groups = group_by_recording(spread_sample(list(signals.items()), config.max_utterances))
    for utterance in load_groups(job_share(groups, job, jobs)):
        features = recognizer.fbank.of_utterance(utterance)
        chosen = [recognizer.searcher.nbests(piece, points) for piece in recognizer.pieces(features)]
        reference = word_units(references[utterance.id])
        texts = [recognizer.text(piece[number][0].tokens for piece in chosen) for number in range(len(points))]
        distances = {text: editdistance.eval(reference, word_units(text)) for text in set(texts)}
        errors += [distances[text] for text in texts]
        words += len(reference)
    return {"errors": errors.tolist(), "words": words}


def write_tuning(shares: list[dict[str, Any]], config: DecodeConfig, experiment: Experiment, lm: Path) -> None:
    grid = Grid(config, experiment.load_card().model)
    errors = np.sum([share["errors"] for share in shares], axis=0)
    rates = 100 * errors / max(1, sum(share["words"] for share in shares))
    rows = [
        f"{point.lm_weight:g}\t{point.length_bonus:g}\t{point.attention_weight:g}\t{count}\t{rate:.2f}"
        for point, count, rate in zip(grid.points, errors, rates, strict=True)
    ]
    write_lines(experiment.folder / "tuning.tsv", ["lm_weight\tlength_bonus\tattention_weight\terrors\twer", *rows])
    best = grid.best(errors)
    experiment.save_search(Tuned(grid.points[best], lm), {})
    print(f"Tuned on dev: {grid.points[best].describe()}")
