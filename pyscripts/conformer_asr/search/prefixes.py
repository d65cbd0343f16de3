"""The tree of a CTC search's prefixes, and the ways back from its leaves to hypotheses."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, Self


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    frames: tuple[int, ...]  # the encoder frame at which each token most probably starts
    ctc_score: float
    fusion_score: float  # the weighted LM and hotword scores, and the length bonus


class Prefix:
    """It knows no children, so a branch is freed when it leaves the beam."""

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

    def __init__(self, parent: "Prefix", token: int, state: Any, score: float, gain: float, frame: int) -> None:
        """`state` and `score` are the fusion's for this token, and `gain` is that score as a factor."""
        self.parent = parent
        self.token = token
        self.state = state
        self.gain = gain
        self.frame = frame
        self.length: int = parent.length + 1
        self.fusion_score: float = parent.fusion_score + score
        # A hash of all its tokens, which is the same for a prefix that was dropped and is made again.
        self.key: int = parent.stem + token
        self.stem: int = hash((self.key, token))
        self.tail: tuple[int, ...] = (*parent.tail[1:], token)
        self.future: int = hash((self.tail, state))  # equal for prefixes that the rest of the audio will treat alike
        self.rivals: dict[int, tuple[float, Prefix]] | None = None  # those that it absorbed, and how far behind

    @classmethod
    def root(cls, blank: int, state: Any, tail_length: int) -> Self:
        root = cls.__new__(cls)
        root.token, root.state, root.tail, root.rivals = blank, state, (blank,) * tail_length, None
        root.length = root.frame = root.key = root.future = 0
        root.stem, root.fusion_score = 1, 0.0
        return root


class BestPath:
    """Traces back only what has changed since the last call, so that an hour's hypothesis costs little."""

    def __init__(self) -> None:
        self._nodes: list[Prefix] = []
        self._tokens: list[int] = []
        self._frames: list[int] = []

    def trace(self, leaf: Prefix, score: float) -> Hypothesis:
        fresh: list[Prefix] = []
        node, frame = leaf, leaf.frame + 1
        while node.length and not self._is_settled(node, frame):
            fresh.append(node)
            frame = min(node.frame, frame - 1)
            node = node.parent
        self._nodes[node.length :] = reversed(fresh)
        self._tokens[node.length :] = [one.token for one in reversed(fresh)]
        self._frames[node.length :] = _frames(fresh)
        return Hypothesis(tuple(self._tokens), tuple(self._frames), score - leaf.fusion_score, leaf.fusion_score)

    def _is_settled(self, node: Prefix, before: int) -> bool:
        place = node.length - 1
        return place < len(self._nodes) and self._nodes[place] is node and self._frames[place] == node.frame < before


def nbest(leaves: Iterable[tuple[Prefix, float, float]], size: int) -> list[Hypothesis]:
    """From prefixes with their scores and the fusion's score for ending there.

    A path that reaches a node may go back through one of its rivals instead, at the cost of that rival's deficit.
    """
    order = count()
    # Minus the score; the fusion's part of the score; a node; and a path whose first nodes follow it.
    waiting: list[tuple[float, int, float, Prefix, list[Prefix], int]] = []
    for node, score, end in leaves:
        heappush(waiting, (-score - end, next(order), node.fusion_score + end, node, [], 0))
    found: dict[tuple[int, ...], Hypothesis] = {}
    while waiting and len(found) < size:
        cost, _, fusion_score, node, later, shared = heappop(waiting)
        path = later[:shared]
        while node.length:
            if node.rivals:
                for deficit, rival in node.rivals.values():
                    changed = fusion_score + rival.fusion_score - node.fusion_score
                    heappush(waiting, (cost + deficit, next(order), changed, rival, path, len(path)))
            path.append(node)
            node = node.parent
        tokens = tuple([node.token for node in reversed(path)])
        if tokens not in found:
            found[tokens] = Hypothesis(tokens, _frames(path), -cost - fusion_score, fusion_score)
    return list(found.values())


def _frames(path: list[Prefix]) -> tuple[int, ...]:
    """In order, of nodes that are listed last first."""
    frames: list[int] = []
    frame = path[0].frame + 1 if path else 0
    for node in path:
        # Nodes are shared, so another path may have moved one's frame past its successor's.
        frame = node.frame if node.frame < frame else frame - 1
        frames.append(frame)
    return tuple(frames[::-1])
