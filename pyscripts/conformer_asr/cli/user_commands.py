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


def transcribe(
    bundle: Path,
    audio: list[str],
    *,
    format: str = "text",
    out_dir: Path | None = None,
    overwrite: bool = False,
    channel: str | None = None,
    nbest: int | None = None,
    method: str | None = None,
    beam: int | None = None,
    lm: Path | None = None,
    lm_weight: float | None = None,
    hotwords: Path | None = None,
    hotword_weight: float | None = None,
    precision: str | None = None,
    threads: int = 0,
) -> int:
    """Transcribe audio files, folders or a wav.scp. By default, print one "path<TAB>text" line for each.

    BUNDLE is a folder such as exp/CORPUS/TAG/export/onnx.
    A bad file is reported, the others are still done, and the exit status is 1.

      --format          text, nbest, ctm, json, srt or vtt
      --out-dir         write one file for each recording there; with --overwrite true, also over existing ones
      --channel         0, 1, ..., mix (the default) or each
      --nbest           how many alternatives, for nbest (default 10) and json (default 1)
      --method          greedy, ctc, attention or joint. It and --beam are the bundle's by default
      --lm              an n-gram LM over words or the model's tokens, in place of the bundle's; see --lm-weight
      --hotwords        a text file with a word or a phrase to favour on each line; see --hotword-weight
      --precision       int8 (the default) or float
      --threads         how many cores to use; 0, the default, is all
    """
    from conformer_asr.runtime.batch import transcribe_all

    options = {"bundle": bundle, "precision": precision, "method": method, "beam": beam}
    fused = {"lm": lm, "lm_weight": lm_weight, "hotwords": hotwords, "hotword_weight": hotword_weight}
    return transcribe_all(
        audio,
        options | fused,
        threads=threads,
        format=format,
        nbest=nbest,
        channel=channel,
        out_dir=out_dir,
        overwrite=overwrite,
    )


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
