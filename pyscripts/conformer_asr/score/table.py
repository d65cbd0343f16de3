"""The table of results, which RESULTS.md, report.html and `conformer-asr results` share."""

from collections.abc import Sequence

from conformer_asr.data.datadir import SPEAKER_DEPENDENT_MARK, SYNTHETIC_MARK, marks_of
from conformer_asr.score.decodings import Scored
from conformer_asr.score.rates import LANGUAGES, Score, has_chinese, percent, rate_name

INTERVAL = "95% interval"
_REMARKS = {
    SYNTHETIC_MARK: "The speech is synthetic: these scores check the recipe, and say nothing of real voices.",
    SPEAKER_DEPENDENT_MARK: "A speaker-dependent set may share speakers with train. New voices will score worse.",
}
_MIXED_NOTE = "MER is the mixed error rate, in which each Chinese character and each other word counts as one."
_NOTES = (
    "CER leaves spaces out. SER is the share of utterances with an error. The search was tuned on dev.",
    "Intervals can overlap even where a difference is real: use conformer-asr compare.",
    "Size is that of the encoder, CTC head and decoder, without the LM. Peak is the memory of one decoding job.",
    "RTF is the time for features, networks and search on one CPU thread, over the length of the audio.",
)


def columns(results: Sequence[Scored]) -> dict[str, list[str]]:
    """The cells, by heading."""
    decodings, scores = [one.decoding for one in results], [one.score for one in results]
    rate = " or ".join(sorted({rate_name(score) for score in scores}, reverse=True)) or "WER"
    mixed = all(any(name in score and score[name][1] for score in scores) for name in LANGUAGES)
    parts = {
        f"{name.title()} %": [_rate(score, name) if has_chinese(score) else "-" for score in scores]
        for name in LANGUAGES
    }

    def figures(key: str, unit: float, digits: int) -> list[str]:
        return [f"{one.about[key] / unit:.{digits}f}" if one.about.get(key) else "-" for one in decodings]

    return {
        "Set": [one.set_title for one in decodings],
        "Model": [one.about["system"] for one in decodings],
        "Decoding": [one.name for one in decodings],
        f"{rate} %": [_rate(score, "wer") for score in scores],
        INTERVAL: list(map(describe_interval, scores)),
        **(parts if mixed else {}),
        "CER %": [_rate(score, "cer") for score in scores],
        "SER %": [_rate(score, "ser") for score in scores],
        "Size MB": figures("bytes", 1e6, 2),
        "RTF": figures("rtf", 1, 4),
        "Peak MB": figures("peak_bytes", 1e6, 0),
        "Search": [one.about["search"] for one in decodings],
    }


def remarks(results: Sequence[Scored]) -> list[str]:
    """What a reader must know of these sets."""
    marks = {mark for one in results for mark in marks_of(one.decoding.data_dir)}
    return [remark for mark, remark in _REMARKS.items() if mark in marks]


def notes(results: Sequence[Scored]) -> list[str]:
    """What the headings mean."""
    return [_MIXED_NOTE, *_NOTES] if any(has_chinese(one.score) for one in results) else list(_NOTES)


def describe_interval(score: Score) -> str:
    return "{:.2f} to {:.2f}".format(*score["interval"]) if "interval" in score else "-"


def _rate(score: Score, name: str) -> str:
    return percent(*score[name]) if name in score else "-"
