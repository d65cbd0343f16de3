"""Reads the layouts of the built-in corpora, as published and as re-encoded copies."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from conformer_asr.base.errors import UserError, raise_problems
from conformer_asr.base.folders import walk_files
from conformer_asr.base.outputs import atomic_dir, read_json, stat_digest, write_json
from conformer_asr.base.textfile import read_lines
from conformer_asr.data.audio import AUDIO_SUFFIXES
from conformer_asr.data.signals import Clip
from conformer_asr.data.tables import read_table
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.prepare.entries import Entry, Source
from conformer_asr.prepare.unpack import unpack

AN4_DEV_SPEAKER_STRIDE = 10
AISHELL_TRANSCRIPT = "transcript/aishell_transcript_v0.8.txt"


class Recording(NamedTuple):
    path: Path
    speaker: str


class Part(NamedTuple):
    """A named part of a corpus, before its audio and its transcripts are paired by id."""

    recordings: dict[str, Recording]
    transcripts: dict[str, str]


class Layout(NamedTuple):
    folder: str  # what the published archive unpacks to; --corpus-dir may be it or its parent
    read_part: Callable[[Path, str], Part]


def corpus_root(corpus: str, corpus_dir: Path) -> Path:
    if corpus not in LAYOUTS:
        raise UserError(f"The layout of '{corpus}' is unknown. Choose one of: {', '.join(LAYOUTS)}.")
    nested = corpus_dir / LAYOUTS[corpus].folder
    root = nested if nested.is_dir() else corpus_dir
    if not root.is_dir():
        raise UserError(f"--corpus-dir {corpus_dir} is not a folder.")
    return Path(os.path.abspath(root))


def unpack_aishell(root: Path, own_copy: Path) -> Path:
    """AISHELL-1 is published as one archive per speaker. They are unpacked outside the user's folder."""
    archives = sorted((root / "wav").glob("[!.]*.tar.gz"))
    unpacked_speakers = {path.name for path in (root / "wav").glob("*/*")}
    if all(archive.name.removesuffix(".tar.gz") in unpacked_speakers for archive in archives):
        return root
    if unpacked_speakers - {archive.name.removesuffix(".tar.gz") for archive in archives}:
        raise UserError(f"{root / 'wav'} is partly unpacked. Unpack the rest of its .tar.gz files there.")
    origin = {"archives": stat_digest(map(str, archives))}
    if read_json(own_copy / "origin.json") != origin:
        print(f"Unpacking {len(archives)} speakers into {own_copy}")
        with atomic_dir(own_copy) as partial:
            for archive in archives:
                unpack(archive, partial / "wav")
            (partial / "transcript").symlink_to(root / "transcript")
            write_json(partial / "origin.json", origin)
    return Path(os.path.abspath(own_copy))


def read_corpus(corpus: str, corpus_dir: Path, sets: dict[str, list[str]], data: Path) -> dict[str, Source]:
    root = corpus_root(corpus, corpus_dir)
    if corpus == "aishell":
        root = unpack_aishell(root, data / "unpacked")
    sources = {name: Source() for name in sets}
    owners: dict[str, str] = {}
    for name, source in sources.items():
        for part in sets[name]:
            recordings, transcripts = LAYOUTS[corpus].read_part(root, part)
            source.problems += [f"{key} is in both {owners[key]} and {part}" for key in recordings if key in owners]
            owners |= dict.fromkeys(recordings, part)
            source.unpaired += [f"{key} has audio but no transcript" for key in recordings if key not in transcripts]
            source.unpaired += [f"{key} has a transcript but no audio" for key in transcripts if key not in recordings]
            source.entries += [
                Entry(str(path), Clip(WavEntry(str(path))), transcripts[key], key, speaker, key)
                for key, (path, speaker) in recordings.items()
                if key in transcripts
            ]
        source.check_pairing(name)
    return sources


def _recordings(folder: Path, speaker_of: Callable[[Path], str], id_of: Callable[[Path], str]) -> dict[str, Recording]:
    if not folder.is_dir():
        raise UserError(f"{folder} is missing. Check --corpus-dir, and the names given to --train, --dev and --test.")
    paths = defaultdict(list)
    for path in map(Path, walk_files(folder)):
        if path.suffix.lower() in AUDIO_SUFFIXES:
            paths[id_of(path)].append(path)
    twins = [" and ".join(map(str, same)) for same in paths.values() if len(same) > 1]
    raise_problems(f"Some utterances in {folder} have two audio files. Keep one of each:", twins)
    return {key: Recording(path, speaker_of(path)) for key, (path,) in paths.items()}


def _in_speaker_folders(folder: Path) -> dict[str, Recording]:
    return _recordings(folder, lambda path: path.parent.name, lambda path: path.stem)


def _only(part: Part, keys: Iterable[str]) -> Part:
    kept = set(keys)
    return Part(
        {key: value for key, value in part.recordings.items() if key in kept},
        {key: value for key, value in part.transcripts.items() if key in kept},
    )


def _read_demo(root: Path, name: str) -> Part:
    return Part(_in_speaker_folders(root / name), read_table(root / name / "text"))


def _an4_id(name: str) -> str:
    """an251-fash-b becomes fash-an251-b, since Kaldi wants the speaker first."""
    return re.sub(r"^([^-]+)-([^-]+)", r"\2-\1", name.lower())


def _read_an4(root: Path, name: str) -> Part:
    if name not in ("train", "dev", "test"):
        raise UserError(f"AN4 has no part '{name}'. Its parts are train, dev and test.")
    published, folder = ("test", "an4test_clstk") if name == "test" else ("train", "an4_clstk")
    recordings = _recordings(root / "wav" / folder, lambda path: path.parent.name, lambda path: _an4_id(path.stem))
    path = root / "etc" / f"an4_{published}.transcription"
    transcripts: dict[str, str] = {}
    problems = []
    for number, line in read_lines(path):
        match = re.fullmatch(r"(.*)\(([^\s()]+)\)", line)
        if not match:
            problems.append(f"line {number} does not end in '(utterance-id)'")
        elif _an4_id(match[2]) in transcripts:
            problems.append(f"line {number} repeats {match[2]}")
        else:
            transcripts[_an4_id(match[2])] = match[1]
    raise_problems(f"{path} is damaged:", problems)
    part = Part(recordings, transcripts)
    if name == "test":
        return part
    # AN4 has no dev set, so every tenth training speaker is held out.
    speakers = {key: key.split("-")[0] for key in [*recordings, *transcripts]}
    held_out = sorted(set(speakers.values()))[AN4_DEV_SPEAKER_STRIDE // 2 :: AN4_DEV_SPEAKER_STRIDE]
    return _only(part, (key for key, speaker in speakers.items() if (speaker in held_out) == (name == "dev")))


def _read_librispeech(root: Path, name: str) -> Part:
    recordings = _recordings(root / name, lambda path: path.stem.partition("-")[0], lambda path: path.stem)
    transcripts: dict[str, str] = {}
    for path in walk_files(root / name):
        if path.endswith(".trans.txt"):
            transcripts |= read_table(Path(path))
    return Part(recordings, transcripts)


def _read_aishell(root: Path, name: str) -> Part:
    recordings = _in_speaker_folders(root / "wav" / name)
    # One transcript covers all parts, so a line is only known to be lost if no part has its audio.
    transcripts = read_table(root / AISHELL_TRANSCRIPT)
    elsewhere = {Path(path).stem for path in walk_files(root / "wav")} - recordings.keys()
    lost = transcripts.keys() - elsewhere if name == "train" else set()
    return _only(Part(recordings, transcripts), [*recordings, *lost])


LAYOUTS = {
    "demo": Layout("corpus", _read_demo),
    "an4": Layout("an4", _read_an4),
    "librispeech": Layout("LibriSpeech", _read_librispeech),
    "aishell": Layout("data_aishell", _read_aishell),
}
