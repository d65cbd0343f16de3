"""Decodes a data directory in parallel jobs, with an experiment or a bundle."""

import os
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.jobs import job_share
from conformer_asr.base.outputs import write_json, write_lines
from conformer_asr.data.datadir import channel_letter, read_signals
from conformer_asr.data.signals import Clip, Group, group_by_recording, load_groups, signals_digest
from conformer_asr.data.tables import write_table
from conformer_asr.decode.memo import EncoderMemo
from conformer_asr.runtime.formats import NBEST, ctm_lines, ctm_order, nbest_lines
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.runtime.recordings import Result, transcribe_clips
from conformer_asr.score.decodings import DECODE_FILE
from conformer_asr.score.rates import clear_scores


class System(NamedTuple):
    """A recogniser, and what RESULTS.md says of it."""

    recognizer: Recognizer
    name: str
    origin: str
    size: int
    timed: bool = True


def open_system(model: Path, precision: str | None, decode_name: str = "") -> System:
    """`model` is an experiment or a bundle. It runs on one thread, since jobs run side by side."""
    experiment = Experiment(model, decode_name)
    if experiment.card.exists():
        from conformer_asr.decode.torch_model import torch_recognizer

        recognizer = torch_recognizer(experiment)
        return System(recognizer, "PyTorch", experiment.tuned_digest(), experiment.weights.stat().st_size)

    if decode_name:
        raise UserError(f"--decode-name needs an experiment, and {model} is not one.")

    from conformer_asr.runtime.bundle import Bundle

    bundle = Bundle(model, precision)
    return System(bundle.recognizer(1), f"ONNX {bundle.precision}", bundle.manifest.origin, bundle.network_bytes())


class _Share:
    """One job's results with one system."""

    def __init__(self, system: System) -> None:
        self._system = system
        # An utterance's lines are one string, which is far cheaper to store and merge than many.
        self._texts: dict[str, str] = {}
        self._nbests: dict[str, str] = {}
        self._ctms: list[str] = []
        self._busy_seconds = self._audio_seconds = 0.0

    def add(self, group: Group) -> None:
        results, seconds = _transcribe_group(self._system.recognizer, group)
        self._busy_seconds += seconds
        for one in results:
            self._texts[one.id], self._nbests[one.id] = one.transcript.text, "\n".join(nbest_lines([one]))
            self._ctms.append("\n".join(ctm_lines([one])))
            self._audio_seconds += one.end - one.start

    def record(self, audio_state: str) -> dict[str, Any]:
        system = self._system
        about = {
            "system": system.name,
            "origin": system.origin,
            "audio": audio_state,
            "bytes": system.size,
            "search": system.recognizer.search.describe(),
        }
        return {
            "about": about,
            "texts": self._texts,
            "nbests": self._nbests,
            "ctms": self._ctms if system.recognizer.has_times else None,
            "busy": self._busy_seconds if system.timed else 0,
            "seconds": self._audio_seconds,
            "peak_bytes": peak_bytes() if system.timed else 0,
        }


def decode_share(system: System, data_dir: Path, job: int, jobs: int) -> dict[str, Any]:
    return decode_variants(system, {}, data_dir, job, jobs)[""]


def decode_variants(
    system: System, variants: Mapping[str, SearchConfig], data_dir: Path, job: int, jobs: int
) -> dict[str, dict[str, Any]]:
    """By name, with "" for the system's own search. The others reuse its encoder output, so they are not timed."""
    signals = read_signals(data_dir)
    audio_state = signals_digest(signals)
    memo = EncoderMemo(system.recognizer.encoder)
    recognizer = replace(system.recognizer, encoder=memo) if variants else system.recognizer
    shares = {"": _Share(system._replace(recognizer=recognizer))}
    for name, search in variants.items():
        shares[name] = _Share(system._replace(recognizer=replace(recognizer, search=search), timed=False))
    for group in job_share(group_by_recording(signals.items()), job, jobs):
        for share in shares.values():
            share.add(group)
        memo.clear()
    return {name: share.record(audio_state) for name, share in shares.items()}


def _transcribe_group(recognizer: Recognizer, group: Group) -> tuple[list[Result], float]:
    """With the seconds that it took, apart from reading."""
    if clips := [(key, signal) for key, signal in group if isinstance(signal, Clip)]:
        done = transcribe_clips(recognizer, clips, NBEST, recognizer.has_times)
        return done.results, done.busy_seconds
    (stored,), fbank = load_groups([group]), recognizer.fbank
    started = time.perf_counter()
    transcript = recognizer.transcript([fbank.of_utterance(stored)], NBEST, recognizer.has_times)
    result = Result(stored.id, stored.id, channel_letter(0), 0, stored.seconds(fbank.config), transcript)
    return [result], time.perf_counter() - started


def peak_bytes() -> int:
    """The most resident memory that this process has had."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def write_decoding(shares: list[dict[str, Any]], data_dir: Path, folder: Path) -> None:
    if any(share["about"] != shares[0]["about"] for share in shares):
        raise UserError(f"The model or the audio of {data_dir} changed during decoding. Run it again.")
    if (folder / "wav.scp").exists() or (folder / "feats.scp").exists():
        raise UserError(f"{folder} is a data directory, whose text would be replaced. Name another output folder.")
    busy, seconds = (sum(share[key] for share in shares) for key in ("busy", "seconds"))
    clear_scores(folder)
    for name in (DECODE_FILE, "ctm", "nbest"):
        (folder / name).unlink(missing_ok=True)
    write_table(folder / "text", {key: text for share in shares for key, text in share["texts"].items()})
    nbests = {key: lines for share in shares for key, lines in share["nbests"].items()}
    write_lines(folder / "nbest", map(nbests.__getitem__, sorted(nbests)))
    if shares[0]["ctms"] is not None:
        write_lines(folder / "ctm", _merged_ctm([lines for share in shares for lines in share["ctms"] if lines]))
    place = os.path.relpath(data_dir.resolve(), folder.resolve())
    rtf = busy / seconds if busy and seconds else None
    peak = max(share["peak_bytes"] for share in shares) or None
    write_json(folder / DECODE_FILE, shares[0]["about"] | {"data": place, "rtf": rtf, "peak_bytes": peak})


def _merged_ctm(utterances: list[str]) -> Iterator[str]:
    """Each is in order already, but the segments of a channel may overlap."""
    channels = defaultdict(list)
    for lines in utterances:
        channels[ctm_order(lines)[:2]].append(lines)
    for _, parts in sorted(channels.items()):
        yield from parts if len(parts) == 1 else sorted(sorted("\n".join(parts).split("\n")), key=ctm_order)
