"""CTC prefix beam search with shallow fusion. It is incremental: advance, partial, finish."""

import math
from heapq import heapify, heappushpop
from operator import itemgetter
from typing import Any

import numpy as np

from conformer_asr.search.fusion import Fusion
from conformer_asr.search.prefixes import BestPath, Hypothesis, Prefix, nbest
from conformer_asr.text.vocabulary import BLANK_ID

# How far, in log-probability, a token may be behind its frame's best, and a prefix behind the beam's best.
TOKEN_MARGIN, PREFIX_MARGIN = 4.5, 5.5  # at a beam of 10
MARGIN_GROWTH = 1.5  # for each factor of e in the beam, so that one setting trades speed for accuracy
_MAX_STEP = 200.0  # keeps probabilities within a float's range, whatever the weights and posteriors are

# A prefix's probability, the part of that which ends in a blank, and the prefix, or else the arguments that make it.
_Entry = tuple[float, float, Any]
_probability = itemgetter(0)


class PrefixBeamSearch:
    """Works with probabilities, rescaled at each frame, because adding them is much cheaper than log-adding.

    Prefixes with the same last tokens and fusion state keep their order for ever, so only the best of them stays in the
    beam, which would otherwise fill up with variants of words long past. It remembers the others for the n-best list.
    """

    def __init__(self, beam: int, fusion: Fusion, blank: int = BLANK_ID) -> None:
        self._width = beam
        self._fusion = fusion
        self._blank = blank
        wider = MARGIN_GROWTH * math.log(beam / 10) + fusion.boost
        self._token_margin = TOKEN_MARGIN + wider
        self._prefix_floor = math.exp(-PREFIX_MARGIN - wider)
        self._headroom = math.exp(min(fusion.bonus + fusion.boost, _MAX_STEP))
        root = Prefix.root(blank, fusion.start(), tail_length=max(3, beam.bit_length() - 1))
        self._beam: dict[int, _Entry] = {root.key: (1.0, 1.0, root)}  # best first
        self._best = 1.0
        self._log_scale = 0.0
        self._frames_seen = 0
        self._frame = -1  # the last in which a token was likely
        self._after_blank = False  # whether frames were skipped before that one
        self._best_path = BestPath()

    def advance(self, log_probs: np.ndarray) -> None:
        """Takes the next (frames, vocabulary) log-posteriors. A frame of pure blank changes no rank, and is skipped."""
        tops = log_probs.max(axis=1)
        self._log_scale += float(tops.sum(dtype=np.float64))
        for frame, blank, candidates in self._candidates(log_probs, tops):
            self._after_blank, self._frame = frame > self._frame + 1, frame
            self._log_scale += math.log(self._best)
            entries = self._continue_prefixes(blank, candidates)
            self._add_prefixes(entries, candidates)
            self._prune(entries)
        self._frames_seen += len(log_probs)

    def partial(self) -> Hypothesis:
        """The best hypothesis so far."""
        probability, _, prefix = next(iter(self._beam.values()))
        return self._best_path.trace(prefix, math.log(probability) + self._log_scale)

    def finish(self) -> list[Hypothesis]:
        """The n-best list, best first, with the fusion's score for the end of the sentence."""
        leaves = [
            (prefix, math.log(probability) + self._log_scale, self._fusion.end(prefix.state))
            for probability, _, prefix in self._beam.values()
        ]
        return nbest(leaves, self._width)

    def _candidates(self, log_probs: np.ndarray, tops: np.ndarray) -> list[tuple[int, float, dict[int, float]]]:
        """Each frame that has likely tokens, with its blank and those tokens, best first and relative to its top."""
        likely = log_probs > (tops - self._token_margin)[:, None]
        likely[:, self._blank] = False
        frames, tokens = np.divmod(likely.ravel().nonzero()[0], log_probs.shape[1])
        probabilities = np.exp(log_probs[frames, tokens] - tops[frames], dtype=np.float64)
        order = np.lexsort((-probabilities, frames))
        # The blank is never pruned, and its floor keeps the beam alive whatever the posteriors are.
        blanks = np.exp(np.maximum(log_probs[:, self._blank] - tops, -_MAX_STEP), dtype=np.float64).tolist()
        found, last, width = [], -1, self._width
        for frame, token, probability in zip(
            frames.tolist(), tokens[order].tolist(), probabilities[order].tolist(), strict=True
        ):
            if frame != last:
                last, candidates = frame, {token: probability}
                found.append((self._frames_seen + frame, blanks[frame], candidates))
            elif len(candidates) < width:
                candidates[token] = probability
        return found

    def _continue_prefixes(self, blank: float, candidates: dict[int, float]) -> list[_Entry]:
        """Those of the beam go on with a blank or with their last token, or are reached from their parents."""
        beam, after_blank, best = self._beam, self._after_blank, self._best
        blank /= best
        entries = []
        for total, in_blank, prefix in beam.values():
            next_total = next_in_blank = total * blank
            if prefix.token in candidates:
                probability = candidates[prefix.token] / best
                if not after_blank:
                    next_total += (total - in_blank) * probability
                if parent := beam.get(prefix.parent.key):
                    needs_blank = prefix.token == prefix.parent.token and not after_blank
                    arriving = (parent[1] if needs_blank else parent[0]) * probability * prefix.gain
                    if arriving > next_total:
                        prefix.frame = self._frame
                    next_total += arriving
            entries.append((next_total, next_in_blank, prefix))
        return entries

    def _add_prefixes(self, entries: list[_Entry], candidates: dict[int, float]) -> None:
        """The fusion is asked only about those that could enter the beam."""
        beam, step, prefix_floor = self._beam, self._fusion.step, self._prefix_floor
        leaders = list(map(_probability, entries)) + [0.0] * (self._width - len(entries))
        heapify(leaders)
        floor = max(leaders[0], max(leaders) * prefix_floor)
        for token, probability in candidates.items():
            probability /= self._best
            hope = probability * self._headroom
            for total, in_blank, prefix in beam.values():
                if total * hope <= floor:
                    break
                if token == prefix.token and not self._after_blank:  # a repeated token needs a blank between
                    total = in_blank
                if prefix.stem + token in beam or total * hope <= floor:
                    continue
                score, state = step(prefix.state, token)
                gain = math.exp(score if score < _MAX_STEP else _MAX_STEP)
                total *= probability * gain
                if total > floor:
                    entries.append((total, 0.0, (prefix, token, state, score, gain, self._frame)))
                    heappushpop(leaders, total)
                    floor = max(floor, leaders[0], total * prefix_floor)

    def _prune(self, entries: list[_Entry]) -> None:
        entries.sort(key=_probability, reverse=True)
        self._best = entries[0][0]
        floor = self._best * self._prefix_floor
        beam: dict[int, _Entry] = {}
        self._beam = beam
        winners: dict[int, _Entry] = {}
        for entry in entries:
            total, _, prefix = entry
            if total <= floor or len(beam) == self._width:
                break
            if type(prefix) is tuple:
                prefix = Prefix(*prefix)
                entry = total, 0.0, prefix
            if (winner := winners.setdefault(prefix.future, entry)) is entry:
                beam[prefix.key] = entry
            else:
                winner[2].rivals = rivals = winner[2].rivals or {}
                rivals[prefix.key] = math.log(winner[0] / total), prefix
