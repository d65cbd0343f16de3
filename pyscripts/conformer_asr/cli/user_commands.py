"""The commands that users type."""

import shlex
import sys
from pathlib import Path

from conformer_asr.base.errors import UserError


def init(folder: Path) -> None:
    """Create a recipe folder, with its own run.sh."""
    from conformer_asr.recipe.template import init_recipe

    init_recipe(folder)
    print(f"Next: cd {shlex.quote(str(folder))} && ./run.sh")


def transcribe(bundle: Path, audio: list[str], *, precision: str | None = None, threads: int = 0) -> int:
    """Print one "path<TAB>text" line for each audio file.

    BUNDLE is a folder such as exp/CORPUS/TAG/export/onnx. --precision is int8 (the default) or float.
    --threads 0 uses all cores. A bad file is reported, the others are still done, and the exit status is 1.
    """
    from conformer_asr.data.audio import read_audio
    from conformer_asr.runtime.bundle import Bundle

    recognizer = Bundle(bundle, precision).recognizer(max(0, threads))
    status = 0
    for path in audio:
        try:
            print(f"{path}\t{recognizer.transcribe(read_audio(path))}")
        except UserError as error:
            print(f"Error: {error}", file=sys.stderr)
            status = 1
    return status


def wav(audio: str, *, speed: float = 1.0, channel: str | None = None) -> None:
    """Write an audio file, or standard input for "-", as mono 16-bit WAV to standard output.

    --channel counts from 0. By default the channels are mixed.
    """
    from conformer_asr.data.audio import decode_recording, encode_wav, read_recording
    from conformer_asr.data.wav_scp import parse_channel

    if not 0.5 <= speed <= 2:
        raise UserError("--speed must be between 0.5 and 2.")
    if audio == "-":
        sound = decode_recording(sys.stdin.buffer.read(), "standard input", parse_channel(channel)).audio
    else:
        sound = read_recording(audio, parse_channel(channel)).audio
    sys.stdout.buffer.write(encode_wav(sound.resampled(sound.rate, speed), sound.rate))


COMMANDS = (init, transcribe, wav)
