"""A folder of audio files, each with its transcript in a file of the same name."""

import os
from collections import defaultdict
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.folders import walk_files
from conformer_asr.base.textfile import iter_lines
from conformer_asr.data.audio import AUDIO_SUFFIXES
from conformer_asr.data.datadir import check_times
from conformer_asr.prepare.entries import Entry, Source, file_clip
from conformer_asr.prepare.timed_text import SUBTITLE_SUFFIXES, read_subtitles

_TEXT_SUFFIXES = (".txt", *SUBTITLE_SUFFIXES)  # in order of preference
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying")


def read_folder(folder: Path, encoding: str | None) -> Source:
    audio: dict[str, list[str]] = defaultdict(list)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for path in walk_files(folder):
        stem, suffix = os.path.splitext(path)
        if suffix.lower() in AUDIO_SUFFIXES:
            audio[stem].append(path)
        elif suffix.lower() in _TEXT_SUFFIXES:
            if stem.lower().endswith(AUDIO_SUFFIXES):  # a.wav.txt
                stem = os.path.splitext(stem)[0]
            if other := texts[stem].get(suffix.lower()):
                raise UserError(f"{other} and {path} are transcripts of one recording. Keep one.")
            texts[stem][suffix.lower()] = path
    if not audio.keys() & texts.keys():
        raise UserError(
            f"{folder} has no wav.scp, and no audio file with a .txt file of the same name. "
            "If its transcripts are in a manifest, name that file."
        )

    source = Source()
    for stem, paths in audio.items():
        if len(paths) > 1:
            source.problems.append(f"{' and '.join(paths)} have the same name. Keep one")
        elif stem not in texts:
            source.unpaired.append(f"{paths[0]} has audio but no transcript")
        else:
            transcript = next(texts[stem][suffix] for suffix in _TEXT_SUFFIXES if suffix in texts[stem])
            try:
                source.entries += _entries(paths[0], Path(transcript), encoding)
            except UserError as error:
                source.problems.append(str(error))
            except OSError as error:
                source.problems.append(f"{transcript}: {error.strerror}")
            except ValueError as error:
                source.problems.append(f"{transcript}: {error}")
    for stem, files in texts.items():
        if stem not in audio and not os.path.basename(stem).lower().startswith(_NOT_TRANSCRIPTS):
            source.unpaired.append(f"{min(files.values())} has a transcript but no audio")
    return source


def _entries(audio: str, transcript: Path, encoding: str | None) -> list[Entry]:
    if transcript.suffix.lower() not in SUBTITLE_SUFFIXES:
        return [Entry(audio, file_clip(audio), " ".join(line for _, line in iter_lines(transcript, encoding)))]
    entries = []
    for number, (start, end, text, _) in enumerate(read_subtitles(transcript, encoding), 1):
        check_times(start, end)
        entries.append(Entry(f"{transcript}, cue {number}", file_clip(audio, (start, end)), text))
    return entries
