"""A bundle, ready to transcribe: the Python interface, on which the command is built too."""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from conformer_asr.base.config import DecodeConfig, SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Tuned
from conformer_asr.data.audio import open_audio, stream_of_samples
from conformer_asr.runtime.bundle import Bundle
from conformer_asr.runtime.transcript import Transcript

# For a weight that is needed now, and that tuning left at 0.
UNTUNED_WEIGHTS = {"lm_weight": 0.3, "hotword_weight": DecodeConfig().hotword_weight, "attention_weight": 0.3}

PathLike = str | os.PathLike[str]


class Transcriber:
    """Several threads may share one. What is left as None is as the bundle was tuned; `threads` 0 uses all cores."""

    def __init__(
        self,
        bundle: PathLike,
        *,
        precision: str | None = None,
        threads: int = 0,
        method: str | None = None,
        beam: int | None = None,
        lm: PathLike | None = None,
        lm_weight: float | None = None,
        hotwords: PathLike | None = None,
        hotword_weight: float | None = None,
    ) -> None:
        opened = Bundle(Path(bundle), precision)
        files = {name: Path(path) for name, path in (("lm", lm), ("hotwords", hotwords)) if path is not None}
        settings = {"method": method, "beam": beam, "lm_weight": lm_weight, "hotword_weight": hotword_weight}
        tuned = overridden(opened.tuned, files, {name: value for name, value in settings.items() if value is not None})
        self.recognizer = opened.recognizer(max(0, threads), tuned=tuned)
        self.recognizer.fbank.check_takes_audio()
        self._bundle = opened.folder

    def transcribe(
        self,
        audio: PathLike | np.ndarray,
        rate: int | None = None,
        *,
        channel: int | None = None,
        nbest: int = 1,
        words: bool = False,
    ) -> Transcript:
        """Of a file, or of samples at `rate`. Channels are mixed unless one is named, counting from 0."""
        self.check_request(nbest, words)
        if channel is not None and not (isinstance(channel, int) and channel >= 0):
            raise UserError(f"channel is {channel!r}. Give a number from 0, or None to mix them.")
        with ExitStack() as files:
            if isinstance(audio, str | os.PathLike):
                if rate is not None:
                    raise UserError(f"{audio} states its own rate. Give one only with samples.")
                stream = open_audio(os.fspath(audio), channel, files)
            elif rate is None or rate <= 0:
                raise UserError("Samples need their rate in hertz, as in transcribe(samples, 16000).")
            else:
                stream = stream_of_samples(np.asarray(audio), rate, channel)
            return self.recognizer.transcript(self.recognizer.fbank.of_blocks(stream, stream.rate), nbest, words)

    def check_request(self, nbest: int, words: bool) -> None:
        if nbest < 1:
            raise UserError(f"nbest is {nbest}. It must be at least 1.")
        if words and not self.recognizer.has_times:
            raise UserError(
                f"{self._bundle} has no CTC head, so it gives no word times. "
                "Ask for text or an n-best list, or train with a loss.ctc_weight above 0."
            )


def overridden(tuned: Tuned, files: dict[str, Path], settings: dict[str, object]) -> Tuned:
    """All that is given has an effect, or is refused."""
    values = tuned.search.model_dump() | settings
    wanted = {"lm_weight": "lm" in files, "hotword_weight": "hotwords" in files}
    if values.get("method") == "greedy" and (files or any(value for key, value in settings.items() if key != "method")):
        if "method" in settings:
            raise UserError("Greedy search has no beam, LM or hotwords. Leave those out, or choose another --method.")
        values["method"] = "ctc"
    if tuned.search.method == "attention" and values.get("method", "ctc") != "attention":
        values["attention_weight"] = 0  # it was not tuned, and at 1 would leave CTC out
    wanted["attention_weight"] = settings.get("method") == "joint"
    for name, weight in UNTUNED_WEIGHTS.items():
        if wanted[name] and name not in settings and not values.get(name):
            values[name] = weight
    if settings.get("hotword_weight") and not files.get("hotwords", tuned.hotwords):
        raise UserError("--hotword-weight needs hotwords. Name their file with --hotwords.")
    search = SearchConfig.parse(values, "the search")
    return Tuned(search, files.get("lm", tuned.lm), files.get("hotwords", tuned.hotwords), tuned.neural_lm)
