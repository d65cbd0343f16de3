"""`conformer-asr transcribe`: many recordings, to standard output or to a file each."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from tqdm import tqdm

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.jobs import usable_cores
from conformer_asr.base.outputs import write_lines
from conformer_asr.data.audio import Channel
from conformer_asr.data.signals import Clip
from conformer_asr.data.wav_scp import EACH_CHANNEL, parse_channel
from conformer_asr.runtime.formats import FORMATS, NBEST
from conformer_asr.runtime.inputs import Input, find_inputs
from conformer_asr.runtime.recordings import Pass, Result, ctm_names, transcribe_clips
from conformer_asr.runtime.transcriber import Transcriber
from conformer_asr.runtime.workers import map_in_workers

_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"


class Job(NamedTuple):
    """What is done to each recording. A worker process needs nothing else."""

    options: tuple[tuple[str, Any], ...]  # of the Transcriber
    format: str
    nbest: int
    channel: str | None

    def run(self, source: Input, progress: Callable[[float], None] = lambda share: None) -> list[str] | UserError:
        try:
            return list(FORMATS[self.format].lines(self._results(source, progress)))
        except UserError as error:
            return error

    def _results(self, source: Input, progress: Callable[[float], None]) -> list[Result]:
        def read(clips: list[tuple[str, Clip]], channel: Channel) -> Pass:
            clips = [(key, clip._replace(wav=clip.wav._replace(channel=channel))) for key, clip in clips]
            recognizer = _transcriber(self.options).recognizer
            return transcribe_clips(recognizer, clips, self.nbest, FORMATS[self.format].timed, progress)

        by_channel, results = defaultdict(list), []
        for key, clip in source.clips:
            by_channel[clip.wav.channel].append((key, clip))
        for own, clips in by_channel.items():
            if own is not None or self.channel != EACH_CHANNEL:
                results += read(clips, parse_channel(self.channel) if own is None else own).results
                continue
            first = read(clips, 0)
            each = first.results + [one for number in range(1, first.channels) for one in read(clips, number).results]
            results += [one._replace(id=f"{one.id}-{one.channel}") for one in each] if first.channels > 1 else each
        return [one._replace(recording=_ctm_name(source)[0]) for one in results]


def transcribe_all(
    arguments: Sequence[str],
    options: dict[str, Any],
    *,
    threads: int,
    format: str,
    nbest: int | None,
    channel: str | None,
    out_dir: Path | None,
    overwrite: bool,
) -> int:
    """Returns the exit status. All that can be refused is refused before any audio is read."""
    _check_options(format, nbest, channel)
    problems: list[str] = []
    inputs = find_inputs(arguments, problems)
    for problem in problems:
        print(f"Error: {problem}", file=sys.stderr)
    if format == "ctm" and not out_dir:
        _refuse_same_names(inputs, lambda one: " ".join(_ctm_name(one)), "in the CTM")
        inputs.sort(key=_ctm_name)
    if out_dir:
        _check_outputs(inputs, out_dir, FORMATS[format].suffix, overwrite)
    elif FORMATS[format].one_recording and len(inputs) > 1:
        raise UserError(f"{format} holds one recording, and there are {len(inputs)}. Name a folder with --out-dir.")

    cores = threads if threads > 0 else usable_cores()
    workers = min(cores, len(inputs)) if 2 * len(inputs) >= cores else 1  # a few share the cores in the networks
    options = options | {"threads": 1 if workers > 1 else threads}
    job = Job(tuple(options.items()), format, nbest or (NBEST if format == "nbest" else 1), channel)
    _transcriber(job.options).check_request(job.nbest, FORMATS[format].timed)

    failures = len(problems)
    for source, lines in _outcomes(job, inputs, workers):
        if isinstance(lines, UserError):
            tqdm.write(f"Error: {lines}", sys.stderr)
            failures += 1
        elif out_dir:
            write_lines(_output_path(source, out_dir, FORMATS[format].suffix), lines)
        elif lines:
            tqdm.write("\n".join(lines), sys.stdout)
    return 1 if failures else 0


@cache
def _transcriber(options: tuple[tuple[str, Any], ...]) -> Transcriber:
    """Opened once in each process. A forked worker inherits it, and so shares the model's memory."""
    return Transcriber(**dict(options))


def _outcomes(job: Job, inputs: list[Input], workers: int) -> Iterator[tuple[Input, list[str] | UserError]]:
    with tqdm(total=len(inputs), bar_format=_BAR_FORMAT, smoothing=0, miniters=0, leave=False, disable=None) as bar:
        done = 0

        def show(share: float) -> None:
            bar.set_description_str(f"{done} of {len(inputs)} recordings", refresh=False)
            bar.update(max(0, done + share - bar.n))

        outcomes = map_in_workers(job.run, inputs, workers) if workers > 1 else (job.run(one, show) for one in inputs)
        for done, pair in enumerate(zip(inputs, outcomes, strict=True), 1):  # noqa: B007 (show reads it)
            show(0)
            yield pair


def _check_options(format: str, nbest: int | None, channel: str | None) -> None:
    if format not in FORMATS:
        raise UserError(f"--format {format} is unknown. Give one of {', '.join(FORMATS)}.")
    if nbest is not None and (nbest < 1 or format not in ("nbest", "json")):
        raise UserError("--nbest takes a number from 1, and needs --format nbest or json.")
    if channel != EACH_CHANNEL:
        parse_channel(channel)


def _ctm_name(source: Input) -> tuple[str, str]:
    """With the channel. A field has no spaces."""
    recording, channel = ctm_names(source.name, source.clips[0][1])
    return "_".join(recording.split()), channel


def _output_path(source: Input, folder: Path, suffix: str) -> Path:
    leaves_folder = not {"", ".", ".."}.isdisjoint(source.name.split("/"))  # an id may hold anything
    return folder / ((quote(source.name, safe="") if leaves_folder else source.name) + suffix)


def _check_outputs(inputs: list[Input], folder: Path, suffix: str, overwrite: bool) -> None:
    # Some file systems ignore case.
    _refuse_same_names(inputs, lambda one: str(_output_path(one, folder, suffix)).casefold(), f"in {folder}")
    paths = (_output_path(one, folder, suffix) for one in inputs)
    if not overwrite:
        existing = [str(path) for path in paths if os.path.lexists(path)]
        raise_problems("These files exist. Choose another --out-dir, or pass --overwrite true:", existing)
    folder.mkdir(parents=True, exist_ok=True)


def _refuse_same_names(inputs: list[Input], name: Callable[[Input], str], where: str) -> None:
    places = defaultdict(list)
    for one in inputs:
        places[name(one)].append(one.place)
    clashes = [" and ".join(group) for group in places.values() if len(group) > 1]
    raise_problems(f"These would have the same name {where}. Rename one, or transcribe them apart:", clashes)
