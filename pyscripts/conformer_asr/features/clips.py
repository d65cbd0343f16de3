"""What a store without arks keeps in place of each matrix: a line of JSON that says how to read its audio again."""

import json
from typing import BinaryIO, NamedTuple

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import stat_digest
from conformer_asr.data.audio import Audio, Channel
from conformer_asr.data.signals import Clip, Loaded
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.features.seeking import can_seek, read_part

MAX_DECODED_SECONDS = 60  # a recording that cannot be read in parts is decoded whole, for each of its segments


class StoredClip(NamedTuple):
    source: str
    speed: float
    channel: Channel
    start: int  # in samples of the source
    length: int
    seekable: bool
    stamp: str  # of the source's files

    def read(self) -> Audio:
        """At its original speed."""
        wav = WavEntry(self.source, self.speed, self.channel)
        if stat_digest(wav.files()) != self.stamp:
            raise UserError(f"{self.source} has changed or gone since stage 1")
        if self.seekable:
            return read_part(self.source, self.start, self.length, self.channel)
        samples, rate = wav.read().audio
        return Audio(samples[self.start : self.start + self.length], rate)


class ClipWriter:
    """Takes the utterances of a recording one after the other."""

    def __init__(self, file: BinaryIO) -> None:
        self.slow = 0  # how many cannot be read by seeking
        self._file = file
        self._source, self._seekable, self._stamp = "", False, ""

    def write(self, utterance: Loaded) -> int:
        """Returns the offset of its line."""
        _, clip, audio = utterance
        assert isinstance(clip, Clip) and isinstance(audio, Audio)
        wav = clip.wav
        if wav.source != self._source:
            self._source, self._stamp = wav.source, stat_digest(wav.files())
            self._seekable = not wav.is_pipe and can_seek(wav.source)
            if clip.segment and not self._seekable and wav.read().audio.seconds > MAX_DECODED_SECONDS:
                raise UserError(
                    f"utterance {utterance.id}: {wav.source} is longer than {MAX_DECODED_SECONDS} s and cannot be read "
                    "in parts, so features on the fly would decode all of it for each segment. Convert it to FLAC or "
                    "PCM WAV, or train without augment.on_the_fly, noise_dir and rir_dir."
                )
        self.slow += not self._seekable
        start = round(clip.segment.start * wav.speed * audio.rate) if clip.segment else 0
        offset = self._file.tell()
        stored = StoredClip(*wav, start, len(audio.samples), self._seekable, self._stamp)
        self._file.write(json.dumps(stored).encode() + b"\n")
        return offset
