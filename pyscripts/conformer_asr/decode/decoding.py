"""Decodes a data directory in parallel jobs, with an experiment or a bundle."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.jobs import job_share
from conformer_asr.base.outputs import write_json
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups, signals_digest
from conformer_asr.data.tables import write_table
from conformer_asr.runtime.recognizer import Recognizer
from conformer_asr.score.rates import clear_scores
from conformer_asr.score.results import DECODE_FILE


class System(NamedTuple):
    """A recogniser, and what RESULTS.md says of it."""

    recognizer: Recognizer
    name: str
    origin: str
    size: int
    timed: bool = True


def open_system(model: Path, precision: str | None) -> System:
    """`model` is an experiment or a bundle. It runs on one thread, since jobs run side by side."""
    experiment = Experiment(model)
    if experiment.card.exists():
        from conformer_asr.decode.torch_model import torch_recognizer

        recognizer = torch_recognizer(experiment)
        return System(recognizer, "PyTorch", experiment.tuned_digest(), experiment.weights.stat().st_size)

    from conformer_asr.runtime.bundle import Bundle

    bundle = Bundle(model, precision)
    return System(bundle.recognizer(1), f"ONNX {bundle.precision}", bundle.manifest.origin, bundle.network_bytes())


def decode_share(system: System, data_dir: Path, job: int, jobs: int) -> dict[str, Any]:
    signals = read_signals(data_dir)
    audio_state = signals_digest(signals)
    fbank = system.recognizer.fbank
    texts = {}
    busy_seconds = audio_seconds = 0.0
    for utterance in load_groups(job_share(group_by_recording(signals.items()), job, jobs)):
        started = time.perf_counter()
        texts[utterance.id] = system.recognizer.transcribe_features(fbank.of_utterance(utterance))
        busy_seconds += time.perf_counter() - started
        audio_seconds += utterance.seconds(fbank.config)
    about = {
        "system": system.name,
        "origin": system.origin,
        "audio": audio_state,
        "bytes": system.size,
        "search": system.recognizer.search.describe(),
    }
    return {"about": about, "texts": texts, "busy": busy_seconds if system.timed else 0, "seconds": audio_seconds}


def write_decoding(shares: list[dict[str, Any]], data_dir: Path, folder: Path) -> None:
    if any(share["about"] != shares[0]["about"] for share in shares):
        raise UserError(f"The model or the audio of {data_dir} changed during decoding. Run it again.")
    if (folder / "wav.scp").exists() or (folder / "feats.scp").exists():
        raise UserError(f"{folder} is a data directory, whose text would be replaced. Name another output folder.")
    busy, seconds = (sum(share[key] for share in shares) for key in ("busy", "seconds"))
    clear_scores(folder)
    (folder / DECODE_FILE).unlink(missing_ok=True)
    write_table(folder / "text", {key: text for share in shares for key, text in share["texts"].items()})
    place = os.path.relpath(data_dir.resolve(), folder.resolve())
    rtf = busy / seconds if busy and seconds else None
    write_json(folder / DECODE_FILE, shares[0]["about"] | {"data": place, "rtf": rtf})
