"""steps/add_noise.sh"""

import zlib
from pathlib import Path

import numpy as np

from conformer_asr.base.augment_config import AugmentConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import atomic_dir
from conformer_asr.data.audio import Audio, encode_wav
from conformer_asr.data.datadir import has_features_only, read_signals, unlink_features
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.features.corruption import Corruption
from conformer_asr.features.sounds import SoundFolder
from conformer_asr.tools.source import Source
from conformer_asr.tools.writing import new_tables, write_entries

AUDIO_FOLDER = "noisy_audio"
_OURS = ".made_by_add_noise"
_KEPT_TABLES = ("text", "utt2spk", "spk2utt", "utt2uniq", "utt2lang", "spk2gender")
_MAX_PEAK = 0.999


def add_noise(data_dir: Path, destination: Path, *, noise_dir: str, rir_dir: str, snr: str, seed: int) -> None:
    corruption = _corruption(noise_dir, rir_dir, snr)
    if seed < 0:
        raise UserError(f"--seed is a number from 0, not {seed}.")
    if has_features_only(data_dir):
        raise UserError(f"{data_dir} has features but no audio to add noise to. Name a directory with a wav.scp.")
    source, signals = Source(data_dir), read_signals(data_dir)
    audio_dir = destination.resolve() / AUDIO_FOLDER
    if audio_dir.exists() and not (audio_dir / _OURS).exists():
        raise UserError(f"{audio_dir} was not made by this step. Move it, or name another NEW_DATA_DIR.")
    if any(Path(path).is_relative_to(audio_dir) for signal in signals.values() for path in signal.files()):
        raise UserError(f"{data_dir} reads audio in {audio_dir}, which would be replaced. Name another NEW_DATA_DIR.")
    if silent := [key for key in source.utterances if key not in signals]:
        raise UserError(f"{data_dir} lists no audio for '{silent[0]}'. Run utils/fix_data_dir.sh on it.")

    paths, durations = {}, {}
    with new_tables(destination, [data_dir]) as tables, atomic_dir(audio_dir) as partial:
        (partial / _OURS).touch()
        groups = group_by_recording((key, signals[key]) for key in source.utterances)
        for number, utterance in enumerate(load_groups(groups)):
            key, _, audio = utterance
            assert isinstance(audio, Audio)
            random = np.random.default_rng([seed, zlib.crc32(key.encode())])  # so a subset gets the same noise
            samples = corruption(audio.resampled(audio.rate, utterance.speed), audio.rate, random)
            name = f"{number:07d}.wav"  # an id may be no file name
            (partial / name).write_bytes(_unclipped_wav(samples, audio.rate))
            paths[key], durations[key] = str(audio_dir / name), f"{len(samples) / audio.rate:.4f}"
        source.write_parts({tables: source.utterances}, [name for name in source.names if name in _KEPT_TABLES])
        write_entries(tables / "wav.scp", sorted(paths.items()))
        write_entries(tables / "utt2dur", sorted(durations.items()))
    unlink_features(destination)
    print(f"{destination}: {len(paths)} utterances")


def _corruption(noise_dir: str, rir_dir: str, snr: str) -> Corruption:
    named = {key: folder for key, folder in (("noise_dir", noise_dir), ("rir_dir", rir_dir)) if folder}
    if not named:
        raise UserError("There is nothing to add. Give --noise-dir, --rir-dir or both.")
    try:
        lowest, highest = map(float, snr.split(":"))
    except ValueError:
        raise UserError(f"--snr is MIN:MAX in dB, such as 5:20 or 10:10, not '{snr}'.") from None
    config = AugmentConfig.parse({"snr": [lowest, highest], "noise_probability": 1, "rir_probability": 1}, "--snr")
    return Corruption(config, {key: SoundFolder(Path(named[key]), f"--{key.replace('_', '-')}") for key in named})


def _unclipped_wav(samples: np.ndarray, rate: int) -> bytes:
    return encode_wav(samples / max(1, np.abs(samples).max(initial=0) / _MAX_PEAK), rate)
