"""Reads all of the audio once, to find what is unreadable and to measure the rest."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool

import numpy as np
from tqdm import tqdm

from conformer_asr.base.config import FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import Audio, Channel, Recording
from conformer_asr.data.datadir import channel_letter
from conformer_asr.data.matrices import StoredMatrix
from conformer_asr.data.signals import Clip, group_by_recording
from conformer_asr.data.wav_scp import EACH_CHANNEL, parse_channel
from conformer_asr.prepare.entries import Entry, Measurement

_CLIPPING_LEVEL = 0.98  # mu-law's largest value is just above this
_LEVEL_SECONDS = 0.02
_SILENCE_BELOW_SPEECH = 10 ** (-30 / 10)


def measure_entries(entries: Sequence[Entry], threads: int, problems: list[str]) -> list[Entry]:
    """The readable entries, with their measurements."""
    measured = []
    for channel in sorted({entry.reading.channel for entry in entries}):
        measured += _measure([one for one in entries if one.reading.channel == channel], channel, threads, problems)
    return measured


def _measure(entries: Sequence[Entry], channel: str, threads: int, problems: list[str]) -> list[Entry]:
    """`channel` is for those that have none of their own."""
    chosen: Channel = 0 if channel == EACH_CHANNEL else parse_channel(channel)
    by_id = {entry.id: entry for entry in entries}
    groups = group_by_recording((entry.id, entry.signal) for entry in entries)

    def measure_group(members: list[Entry]) -> list[Entry | str]:
        first = members[0].signal
        try:
            if isinstance(first, StoredMatrix):
                return [replace(members[0], measurement=_measure_features(first.read()))]
            wav = first.wav._replace(channel=chosen) if first.wav.channel is None else first.wav
            recording = wav.read()
            if first.wav.channel is not None or recording.channels == 1:
                return list(_measure_clips(members, recording))
            if channel != EACH_CHANNEL:
                return list(_measure_clips([_on_channel(entry, chosen) for entry in members], recording))
            results: list[Entry | str] = []
            for number in range(recording.channels):
                copies = [replace(_on_channel(one, number), id=f"{one.id}-{channel_letter(number)}") for one in members]
                results += _measure_clips(copies, wav._replace(channel=number).read() if number else recording)
            return results
        except UserError as error:
            return [_problem(members[0], error)]

    measured = []
    with ThreadPool(threads) as pool:  # decoders and pipes leave the interpreter free
        work = pool.imap(measure_group, ([by_id[key] for key, _ in group] for group in groups), chunksize=4)
        for results in tqdm(work, "Reading the audio", len(groups), unit="file", delay=3, leave=False, disable=None):
            measured += [result for result in results if isinstance(result, Entry)]
            problems += [result for result in results if isinstance(result, str)]
    return measured


def _on_channel(entry: Entry, channel: Channel) -> Entry:
    assert isinstance(entry.signal, Clip)
    return replace(entry, signal=entry.signal._replace(wav=entry.signal.wav._replace(channel=channel)))


def _problem(entry: Entry, error: UserError) -> str:
    return str(error) if entry.place in str(error) else f"{entry.place}: utterance {entry.id}: {error}"


def _measure_clips(entries: Sequence[Entry], recording: Recording) -> Iterator[Entry | str]:
    for entry in entries:
        clip = entry.signal
        assert isinstance(clip, Clip)
        try:
            audio = clip.cut_from(recording)
        except UserError as error:
            yield _problem(entry, error)
            if recording.channels_differ and clip.wav.channel is None:  # it is the same for all of its segments
                return
            continue
        magnitudes = np.abs(audio.samples)
        measurement = Measurement(
            seconds=audio.seconds / clip.wav.speed,
            checksum=zlib.crc32(np.ascontiguousarray(audio.samples).data),
            rate=audio.rate,
            channels=recording.channels,
            mixes_different_channels=recording.channels_differ,
            peak=float(magnitudes.max(initial=0)),
            clipped_share=np.count_nonzero(magnitudes >= _CLIPPING_LEVEL) / max(1, len(magnitudes)),
            longest_silence=longest_silence(audio),
        )
        yield replace(entry, measurement=measurement)


def _measure_features(features: np.ndarray) -> Measurement:
    seconds = len(features) / FbankConfig().frames_per_second
    return Measurement(seconds, zlib.crc32(features.tobytes()), feature_dim=features.shape[1])


def longest_silence(audio: Audio) -> float:
    """In seconds. Silence lies 30 dB or more below the loudest tenth of a second."""
    width = max(1, round(_LEVEL_SECONDS * audio.rate))
    frames = audio.samples[: len(audio.samples) // width * width].reshape(-1, width)
    if not len(frames):
        return 0.0
    energies = np.einsum("ij,ij->i", frames, frames)
    speech = np.sort(energies)[-5:][0]  # not the very loudest, which may be a click
    sounding = np.flatnonzero(energies > _SILENCE_BELOW_SPEECH * speech)
    return float(np.diff(sounding, prepend=-1, append=len(frames)).max() - 1) * width / audio.rate
