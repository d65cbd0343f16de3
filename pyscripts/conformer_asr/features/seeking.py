"""Reads a part of an audio file without decoding the rest."""

import os

import soundfile

from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import UNKNOWN_FRAMES, Audio, Channel, read_block

EXACT_SUBTYPES = ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")  # FLAC too
OGG_SUBTYPES = ("VORBIS", "OPUS")  # after a seek, their samples are only close to those of decoding from the start


def can_seek(path: str, subtypes: tuple[str, ...] = EXACT_SUBTYPES) -> bool:
    """False too for a file that was written to a pipe, and so does not state its length."""
    try:
        with soundfile.SoundFile(os.fsencode(path)) as sound:
            return sound.subtype in subtypes and 0 < sound.frames < UNKNOWN_FRAMES
    except soundfile.SoundFileError:
        return False


def read_part(path: str, start: int, count: int, channel: Channel = None) -> Audio:
    """`count` samples from `start` on, of those that read_recording gives."""
    try:
        with soundfile.SoundFile(os.fsencode(path)) as sound:
            if start:
                sound.seek(start)
            block, rate = read_block(sound, count), sound.samplerate
    except soundfile.SoundFileError as error:
        raise UserError(f"{path}: the audio cannot be read ({error})") from None
    if block.shape[1] == 1:
        return Audio(block[:, 0], rate)
    return Audio(block[:, channel].copy() if isinstance(channel, int) else block.mean(axis=1), rate)
