"""From measured entries to the utterances of one data directory, whose tables must agree in form."""

from collections import defaultdict
from collections.abc import Sequence

from conformer_asr.data.datadir import Utterance, channel_letter
from conformer_asr.data.signals import Clip, Segment
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.prepare.entries import Entry


def as_utterances(entries: Sequence[Entry], problems: list[str]) -> list[Utterance]:
    clips = [entry.signal for entry in entries if isinstance(entry.signal, Clip)]
    if len(clips) < len(entries):
        dims = sorted({entry.measurement.feature_dim for entry in entries if entry.measurement.seconds})
        if len(dims) > 1:
            kinds = " and ".join(f"features of {dim} values" if dim else "audio" for dim in dims)
            problems.append(f"{entries[0].place}: one set cannot mix {kinds}")
        return [_utterance(entry, entry.id) for entry in entries]

    has_segments = any(clip.segment for clip in clips)
    has_sides = any(clip.file_and_channel or isinstance(clip.wav.channel, int) for clip in clips)
    wavs: dict[str, set[WavEntry]] = defaultdict(set)
    for entry, clip in zip(entries, clips, strict=True) if has_segments else ():
        wavs[entry.recording].add(clip.wav)
    owners: dict[str, WavEntry] = {}
    utterances = []
    for entry, (wav, segment, file_and_channel) in zip(entries, clips, strict=True):
        side = channel_letter(wav.channel if isinstance(wav.channel, int) else 0)
        name = entry.recording if has_segments else entry.id
        if len(wavs.get(name, ())) > 1 and wav.channel is not None:
            name += f"-{side}"
        if entry.measurement.channels == 1:
            wav = wav._replace(channel=None)
        elif wav.channel is None and (has_segments or has_sides):  # or it would be refused, or read as side A
            wav = wav._replace(channel="mix")
        if has_segments:
            start = segment.start if segment else 0.0
            # An empty recording must still have a segment of some length.
            segment = Segment(name, start, start + max(entry.measurement.seconds, 1e-6))
            if owners.setdefault(name, wav) != wav:
                problems.append(f"{entry.place}: recording {name} is both {owners[name]} and {wav}. Rename one")
        if has_sides:
            file_and_channel = file_and_channel or f"{entry.recording} {side}"
        utterances.append(_utterance(entry, name)._replace(signal=Clip(wav, segment, file_and_channel)))
    return utterances


def _utterance(entry: Entry, unknown_speaker: str) -> Utterance:
    return Utterance(
        entry.id, entry.speaker or unknown_speaker, entry.normalised, entry.signal, entry.measurement.seconds
    )
