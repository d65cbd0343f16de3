"""Runs each side of each benchmark in a process of its own, on one thread, and prints the ratios."""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import soundfile

from conformer_asr.base.folders import walk_files
from conformer_asr.data.audio import AUDIO_SUFFIXES, read_audio
from conformer_asr.data.tables import write_table
from ctc_search import ctc_search
from joint_search import joint_search
from processes import ESPNET_PYTHON, cpu_seconds_of, faster_precision, last_number_of
from support import DEMO, ROOT, reference_program
from time_to_wer import time_to_wer

HERE = Path(__file__).parent
OURS = [sys.executable, HERE / "ours.py"]
ESPNET = [ESPNET_PYTHON, HERE / "espnet_peer.py"]
DISTINCT_FILES = 300


def train_step(work, options):
    """Each side at its faster precision."""
    precisions = sorted({"fp32", faster_precision()})
    ours, peer = (max(last_number_of(*side, "train_step", one) for one in precisions) for side in (OURS, ESPNET))
    return f"Training step ({' or '.join(precisions)})", "ESPnet", ours, peer


def int8_encoder(work, options):
    return (
        "int8 encoder and CTC head",
        "ESPnet",
        *(last_number_of(*side, "int8_encoder", work) for side in (OURS, ESPNET)),
    )


def fbank(work, options):
    """Whole commands, start-up included. Ours also computes CMVN statistics."""
    sources = (path for path in walk_files(options.audio) if path.endswith(AUDIO_SUFFIXES))
    seconds = {}
    for number, source in enumerate(itertools.islice(sources, DISTINCT_FILES)):
        audio = read_audio(source)
        soundfile.write(work / f"{number}.wav", audio.resampled(16000), 16000)
        seconds[work / f"{number}.wav"] = audio.seconds
    wavs, total = {}, 0
    for number, path in enumerate(itertools.cycle(seconds)):
        if total >= options.hours * 3600:
            break
        # Under a name of its own, or we would decode each repeated file only once.
        wavs[f"u{number}"] = work / f"u{number}.wav"
        wavs[f"u{number}"].hardlink_to(path)
        total += seconds[path]
    write_table(work / "wav.scp", wavs)
    kaldi = [reference_program("compute-fbank-feats"), "--dither=0", "--num-mel-bins=80"]
    peer = cpu_seconds_of(*kaldi, f"scp:{work}/wav.scp", f"ark,scp:{work}/kaldi.ark,{work}/kaldi.scp")
    (work / "kaldi.ark").unlink()
    ours = cpu_seconds_of(ROOT / "steps/make_fbank.sh", "--nj", "1", work)
    return f"WAV to fbank ark, {total / 3600:.0f} h in {len(wavs)} files", "Kaldi", total / ours, total / peer


def main():
    rows = {row.__name__: row for row in (train_step, fbank, int8_encoder, time_to_wer, ctc_search, joint_search)}
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(rows)}; all by default")
    parser.add_argument("--audio", type=Path, default=DEMO, help="a folder of speech to repeat for fbank")
    parser.add_argument("--hours", type=float, default=20, help="of audio for fbank")
    parser.add_argument("--an4", type=Path, help="a copy of AN4; without one, time_to_wer is left out")
    parser.add_argument("--experiment", type=Path, help="a trained one; without it, the searches are left out")
    parser.add_argument("--data", type=Path, help="the set to search, such as data/an4/test")
    parser.add_argument("--lm-text", default="", help="for ctc_search's LM, as for run.sh")
    parser.add_argument("--utterances", type=int, default=100, help="of --data, for joint_search")
    options = parser.parse_args()
    if not (options.experiment and options.data):
        del rows["ctc_search"], rows["joint_search"]
    if not options.an4:
        del rows["time_to_wer"]
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no such row, or it needs --an4, or --experiment and --data: {', '.join(unknown)}")
    print("Seconds of audio per CPU second\n\n| Work | Ours | Peer | Ratio |\n|---|---|---|---|", flush=True)
    for name in options.rows or rows:
        with tempfile.TemporaryDirectory() as work:
            title, peer_name, ours, peer = rows[name](Path(work), options)
        print(f"| {title} | {ours:.1f} | {peer_name} {peer:.1f} | {ours / peer:.2f} |", flush=True)


if __name__ == "__main__":
    main()
