"""Chooses the weights of the search on dev."""

from pathlib import Path
from typing import Any

import editdistance
import numpy as np

from conformer_asr.base.config import DecodeConfig, SearchConfig
from conformer_asr.base.errors import raise_problems
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.base.jobs import job_share, spread_sample
from conformer_asr.base.outputs import write_lines
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table
from conformer_asr.decode.grid import Grid
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.score.align import word_units


class Tuning:
    def __init__(
        self,
        experiment: Experiment,
        config: DecodeConfig,
        lm: Path,
        hotwords: Path | None = None,
        neural_lm: Path | None = None,
    ) -> None:
        self.experiment = experiment
        self._config = config
        self._grid = Grid(config, experiment.load_card().model, hotwords=bool(hotwords), neural_lm=bool(neural_lm))
        self.start = Tuned(self._grid.points[-1], lm, hotwords, neural_lm)  # opens all that any point needs

    def share(self, recognizer: Recognizer, dev: Path, job: int, jobs: int) -> dict[str, Any]:
        """The errors at each point of the grid. The encoder runs once for all points."""
        points = self._grid.points
        errors = np.zeros(len(points), int)
        words = 0
        signals, references = read_signals(dev), read_table(dev / "text")
        raise_problems(f"In {dev}, these utterances lack audio or text:", sorted(signals.keys() ^ references.keys()))
        groups = group_by_recording(spread_sample(list(signals.items()), self._config.max_utterances))
        for utterance in load_groups(job_share(groups, job, jobs)):
            features = recognizer.fbank.of_utterance(utterance)
            nbests = [recognizer.searcher.nbests(piece, points) for piece in recognizer.pieces(features)]
            chosen = [tuple(piece[number][0].tokens for piece in nbests) for number in range(len(points))]
            reference = word_units(references[utterance.id])
            distances = {one: editdistance.eval(reference, word_units(recognizer.text(one))) for one in set(chosen)}
            errors += [distances[one] for one in chosen]
            words += len(reference)
        return {"errors": errors.tolist(), "words": words}

    def finish(self, shares: list[dict[str, Any]], *, each_lm_weight: bool = False) -> None:
        """Beside the best point, it keeps the best with no LM, and if asked the best for each LM weight."""
        errors = np.sum([share["errors"] for share in shares], axis=0)
        self._write_table(errors, sum(share["words"] for share in shares))
        ranked = self._grid.ranked(errors)
        variants = {}
        if _uses_lm(ranked[0]):
            variants["nolm"] = next(point for point in ranked if not _uses_lm(point))
        for point in ranked if each_lm_weight else ():
            if point.lm_weight in self._config.lm_weights:
                variants.setdefault(f"lm{point.lm_weight:g}", point)
        self.experiment.save_search(self.start._replace(search=ranked[0]), dict(sorted(variants.items())))
        print(f"Tuned on dev: {ranked[0].describe()}")

    def _write_table(self, errors: np.ndarray, words: int) -> None:
        lines = ["lm_weight\tlength_bonus\tattention_weight\terrors\twer\tneural_lm_weight"]
        for point, count in zip(self._grid.points, errors, strict=True):
            weights = f"{point.lm_weight:g}\t{point.length_bonus:g}\t{point.attention_weight:g}"
            lines.append(f"{weights}\t{count}\t{100 * count / max(1, words):.2f}\t{point.neural_lm_weight:g}")
        write_lines(self.experiment.tuning, lines)


def _uses_lm(point: SearchConfig) -> bool:
    return bool(point.lm_weight or point.neural_lm_weight)
