"""CTC prefix beam search with shallow fusion. It is incremental: advance, partial, finish."""

import math
from heapq import heapify, heappop, heappush, heappushpop
from itertools import count, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from conformer_asr.search.fusion import Fusion
from conformer_asr.text.vocabulary import BLANK_ID

TOKEN_MARGIN = 6.0
PREFIX_MARGIN = 8.0
TAIL = 3
_TOKEN_BITS = 20
_MAX_STEP = 200.0  # keeps probabilities within a float's range, whatever the weights are
_first = itemgetter(0)


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    frames: tuple[int, ...]  # the encoder frame at which each token most probably starts
    ctc_score: float
    fusion_score: float  # the weighted LM and hotword scores, and the length bonus


class _Prefix:
    """A node of the tree of prefixes. It knows no children, so a branch is freed when it leaves the beam."""

    __slots__ = (
        "frame",
        "fusion_score",
        "future",
        "gain",
        "key",
        "length",
        "parent",
        "rivals",
        "state",
        "stem",
        "tail",
        "token",
    )

    parent: "_Prefix"
    token: int
    length: int
    frame: int
    key: int  # stands for all its tokens
    stem: int  # a child's key is this plus its token
    tail: int  # its last tokens
    state: Any  # the fusion's
    gain: float  # the factor by which the fusion scaled it at its last token
    fusion_score: float
    future: int  # equal for prefixes that the rest of the audio will treat alike
    rivals: dict[int, tuple[float, "_Prefix"]] | None  # by key, those that it absorbed, and how far behind they were


class PrefixBeamSearch:
    """Works with probabilities, rescaled at each frame, because adding them is much cheaper than log-adding."""

    def __init__(self, beam: int, fusion: Fusion, blank: int = BLANK_ID) -> None:
        self._width = beam
        self._fusion = fusion
        self._blank = blank
        self._token_margin = TOKEN_MARGIN + fusion.boost
        self._prefix_floor = math.exp(-PREFIX_MARGIN - fusion.boost)
        self._headroom = math.exp(min(fusion.bonus + fusion.boost, _MAX_STEP))
        self._tail_mask = (1 << _TOKEN_BITS * TAIL) - 1
        root = _Prefix()
        root.token, root.state, root.rivals = blank, fusion.start(), None
        root.length = root.key = root.tail = root.future = 0
        root.stem, root.fusion_score = 1, 0.0
        # By key and best first: a prefix's probability, the part of that which ends in a blank, and the prefix.
        self._beam = {root.key: (1.0, 1.0, root)}
        self._best = 1.0
        self._log_scale = 0.0
        self._frame = 0
        self._after_blank = False
        self._shown: tuple[list[_Prefix], list[int], list[int]] = [], [], []

    def advance(self, log_probs: np.ndarray) -> None:
        """Takes the next (frames, vocabulary) log-posteriors."""
        for top, blank, candidates in zip(*self._candidates(log_probs), strict=True):
            self._log_scale += top
            if candidates:
                self._extend(blank, candidates)
            self._after_blank = not candidates
            self._frame += 1

    def partial(self) -> Hypothesis:
        """The best hypothesis so far. Only what has changed since the last call is traced back."""
        probability, _, best = next(iter(self._beam.values()))
        nodes, tokens, frames = self._shown
        fresh, node = [], best
        while node.length and not (node.length < len(nodes) - self._width and nodes[node.length - 1] is node):
            fresh.append(node)
            node = node.parent
        nodes[node.length :] = fresh[::-1]
        tokens[node.length :] = [one.token for one in reversed(fresh)]
        frames[node.length :] = _frames(fresh)
        score = math.log(probability) + self._log_scale
        return Hypothesis(tuple(tokens), tuple(frames), score - best.fusion_score, best.fusion_score)

    def finish(self) -> list[Hypothesis]:
        """The n-best list, best first, with the fusion's score for the end of the sentence."""
        order = count()
        # Minus the score; the fusion's part of it; a prefix; and the nodes that follow it, last first.
        waiting: list[tuple[float, int, float, _Prefix, list[_Prefix], int]] = []
        for probability, _, node in self._beam.values():
            end = self._fusion.end(node.state)
            cost = -(math.log(probability) + self._log_scale + end)
            heappush(waiting, (cost, next(order), node.fusion_score + end, node, [], 0))
        found: dict[tuple[int, ...], Hypothesis] = {}
        while waiting and len(found) < self._width:
            cost, _, fusion_score, node, later, shared = heappop(waiting)
            path = later[:shared]
            while node.length:
                if node.rivals:
                    for behind, rival in node.rivals.values():
                        changed = fusion_score + rival.fusion_score - node.fusion_score
                        heappush(waiting, (cost + behind, next(order), changed, rival, path, len(path)))
                path.append(node)
                node = node.parent
            tokens = tuple([node.token for node in reversed(path)])
            if tokens not in found:
                found[tokens] = Hypothesis(tokens, tuple(_frames(path)), -cost - fusion_score, fusion_score)
        return list(found.values())

    def _candidates(self, log_probs: np.ndarray) -> tuple[list[float], list[float], list[dict[int, float] | None]]:
        """Of each frame: the top log-probability, and relative to that the blank and the likely tokens, best first."""
        tops = log_probs.max(axis=1)
        likely = log_probs > (tops - self._token_margin)[:, None]
        likely[:, self._blank] = False
        frames, tokens = np.divmod(np.flatnonzero(likely), log_probs.shape[1])
        probabilities = np.exp(log_probs[frames, tokens] - tops[frames], dtype=np.float64)
        order = np.lexsort((-probabilities, frames))
        pairs = list(zip(tokens[order].tolist(), probabilities[order].tolist(), strict=True))
        bounds = np.searchsorted(frames, np.arange(len(log_probs) + 1)).tolist()
        width = self._width
        candidates = [dict(pairs[start:end][:width]) if start < end else None for start, end in pairwise(bounds)]
        # The blank is never pruned, and its floor keeps the beam alive whatever the posteriors are.
        blanks = np.exp(np.maximum(log_probs[:, self._blank] - tops, -_MAX_STEP), dtype=np.float64)
        return tops.tolist(), blanks.tolist(), candidates

    def _extend(self, blank: float, candidates: dict[int, float]) -> None:
        beam, after_blank, width = self._beam, self._after_blank, self._width
        scale = 1 / self._best
        self._log_scale -= math.log(scale)
        blank *= scale

        # The prefixes of the beam go on with a blank or their last token, or are reached from their parents.
        ends: list[Any] = []
        for total, in_blank, node in beam.values():
            next_total = next_blank = total * blank
            if node.token in candidates:
                probability = candidates[node.token] * scale
                if not after_blank:
                    next_total += (total - in_blank) * probability
                if source := beam.get(node.parent.key):
                    repeated = node.token == source[2].token and not after_blank
                    arriving = source[repeated] * probability * node.gain
                    if arriving > next_total:
                        node.frame = self._frame
                    next_total += arriving
            ends.append((next_total, next_blank, node))

        # New prefixes are scored by the fusion only if they could enter the beam.
        leaders = [end[0] for end in ends]
        floor = max(leaders) * self._prefix_floor
        leaders += [0.0] * (width - len(ends))
        heapify(leaders)
        if leaders[0] > floor:
            floor = leaders[0]
        step, headroom, prefix_floor = self._fusion.step, self._headroom, self._prefix_floor
        for token, probability in candidates.items():
            probability *= scale
            hope = probability * headroom
            for total, in_blank, node in beam.values():
                if total * hope <= floor:
                    break
                if node.stem + token in beam:
                    continue
                if token == node.token and not after_blank:  # a repeated token needs a blank between
                    total = in_blank
                    if total * hope <= floor:
                        continue
                score, state = step(node.state, token)
                gain = math.exp(score if score < _MAX_STEP else _MAX_STEP)
                total *= probability * gain
                if total > floor:
                    ends.append((total, 0.0, (node, token, state, score, gain)))
                    heappushpop(leaders, total)
                    if leaders[0] > floor:
                        floor = leaders[0]
                    if total * prefix_floor > floor:
                        floor = total * prefix_floor

        ends.sort(key=_first, reverse=True)
        self._best = ends[0][0]
        floor = self._best * prefix_floor
        self._beam = beam = {}
        futures: dict[int, Any] = {}
        for end in ends:
            total, _, node = end
            if total < floor:
                break
            if type(node) is tuple:
                parent, token, state, score, gain = node
                node = _Prefix()
                node.parent, node.token, node.state = parent, token, state
                node.gain = gain
                node.frame = self._frame
                node.rivals = None
                node.length = parent.length + 1
                node.fusion_score = parent.fusion_score + score
                node.key = parent.stem + token
                node.stem = hash((node.key, token))
                node.tail = (parent.tail << _TOKEN_BITS | token + 1) & self._tail_mask
                node.future = hash((node.tail, state))
                end = total, 0.0, node
            if (winner := futures.setdefault(node.future, end)) is not end:
                if not winner[2].rivals:
                    winner[2].rivals = {}
                winner[2].rivals[node.key] = math.log(winner[0] / total), node
                continue
            beam[node.key] = end
            if len(beam) == width:
                break


def _frames(path: list[_Prefix]) -> list[int]:
    """In order, of nodes that are listed last first."""
    frames = []
    limit = math.inf
    for node in path:
        # Nodes are shared, so a rival may have moved one's frame past its successor's.
        limit = node.frame if node.frame < limit else limit - 1
        frames.append(limit)
    return frames[::-1]
