"""Stage 1: computes features into Kaldi arks in parallel jobs, and reads them back."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import kaldiio
import numpy as np
from kaldiio.matio import read_matrix_or_vector

from conformer_asr.base.allocator import keep_freed_memory
from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import job_share, load_shares, save_share
from conformer_asr.base.outputs import digest, partial_path, publish, read_json, remove, write_json
from conformer_asr.data.audio import Audio
from conformer_asr.data.datadir import has_features_only, read_signals
from conformer_asr.data.signals import Clip, Loaded, clip_details, group_by_recording, load_groups
from conformer_asr.data.tables import write_table
from conformer_asr.features.clips import ClipWriter
from conformer_asr.features.disk import check_disk_space
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.store import CLIPS_FILE, CMVN_FILE, RECORD_FILE, FeatureStore

_ORIGIN_FILE = "origin.json"
_VARIANCE_FLOOR = 1e-4
_KALDI_COMPRESSION = 1  # its default: by percentiles of each column, but for very short matrices


def begin_extraction(store: FeatureStore) -> None:
    Fbank(store.config)  # a bad setting fails here, once, and not in every job
    if not store.arks and has_features_only(store.data_dir):
        raise UserError(
            f"{store.data_dir} has features but no audio, so features cannot be computed on the fly. "
            "Train without augment.on_the_fly, noise_dir and rir_dir, or prepare the data from its audio."
        )
    work = partial_path(store.folder)
    remove(work)
    check_disk_space(store)
    # Taken before any audio is read, so a file that changes meanwhile leaves the features stale.
    write_json(work / _ORIGIN_FILE, store.origin())


def extract_share(store: FeatureStore, job: int, jobs: int) -> None:
    """One job: its ark, and a record of where each matrix lies and of its share of the CMVN statistics."""
    work = partial_path(store.folder)
    keep_freed_memory()
    fbank = Fbank(store.config)
    groups = job_share(group_by_recording(read_signals(store.data_dir).items()), job, jobs)
    file_checksum = lru_cache(1)(lambda path: zlib.crc32(Path(path).read_bytes()))
    stats = np.zeros((2, store.config.dim + 1))
    matrices = {}
    with (work / _job_file(store, job)).open("wb") as file:
        clips = ClipWriter(file)
        for utterance in load_groups(groups):
            features = fbank.of_utterance(utterance)
            offset = _write_matrix(file, utterance.id, features, store) if store.arks else clips.write(utterance)
            matrices[utterance.id] = offset, len(features), _content(utterance, file_checksum)
            stats += _cmvn_stats(features)
    save_share(work, job, {"matrices": matrices, "stats": stats.tolist(), "slow": clips.slow})


def _write_matrix(ark: BinaryIO, key: str, features: np.ndarray, store: FeatureStore) -> int:
    """Returns its offset."""
    offset = ark.tell() + len(key.encode()) + 1
    if len(features):
        kaldiio.save_ark(ark, {key: features}, compression_method=_KALDI_COMPRESSION if store.config.compress else None)
    else:
        kaldiio.save_ark(ark, {key: features.reshape(0, 0)})  # Kaldi's only empty matrix
    return offset


def _content(utterance: Loaded, file_checksum: Callable[[str], int]) -> list[object]:
    """Identifies the input, because the last bits of the features vary with the CPU."""
    _, signal, content = utterance
    values = content.samples if isinstance(content, Audio) else content
    if isinstance(signal, Clip) and not signal.wav.is_pipe:
        return [file_checksum(signal.wav.source), utterance.speed, *clip_details(signal)]
    return [zlib.crc32(values.tobytes()), utterance.speed]


def finish_extraction(store: FeatureStore, jobs: int) -> None:
    work = partial_path(store.folder)
    origin = read_json(work / _ORIGIN_FILE)
    stats = np.zeros((2, store.config.dim + 1))
    locations, frames, checksums, slow = {}, {}, {}, 0
    for job, share in enumerate(load_shares(work, jobs), 1):
        stats += share["stats"]
        slow += share["slow"]
        for key, (offset, frames[key], checksums[key]) in share["matrices"].items():
            locations[key] = f"{origin['place']}/{_job_file(store, job)}:{offset}"
    for record in list(work.glob("*.json")):
        record.unlink()

    write_table(work / ("feats.scp" if store.arks else CLIPS_FILE), locations)
    write_table(work / "utt2num_frames", frames)
    with (work / CMVN_FILE).open("wb") as file:
        kaldiio.save_mat(file, stats)
    sizes = {path.name: path.stat().st_size for path in sorted(work.iterdir())}
    record_values = {"config": store.config.as_dict(), "origin": origin, "content": digest(checksums), "sizes": sizes}
    write_json(work / RECORD_FILE, record_values)
    publish(work, store.folder)
    store.link()
    made = "features" if store.arks else "frame counts and CMVN"
    print(f"{store.data_dir}: {made} of {len(locations)} utterances, {int(stats[0, -1])} frames")
    if slow:
        print(f"Note: {slow} of them come from pipes or lossy files, which slow each epoch. WAV and FLAC are fastest.")


def read_cmvn(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each bin."""
    with path.open("rb") as file:  # given a name, kaldiio would read a '|' in it as a command
        stats = read_matrix_or_vector(file)
    mean, mean_square = stats[:, :-1] / stats[0, -1]
    deviation = np.sqrt(np.maximum(mean_square - mean**2, _VARIANCE_FLOOR))
    return mean.astype(np.float32), deviation.astype(np.float32)


def _cmvn_stats(features: np.ndarray) -> np.ndarray:
    stats = np.zeros((2, features.shape[1] + 1))
    precise = features.astype(np.float64)
    stats[0] = *precise.sum(axis=0), len(features)
    stats[1, :-1] = np.einsum("ij,ij->j", precise, precise)
    return stats


def _job_file(store: FeatureStore, job: int) -> str:
    return f"raw_fbank.{job}.ark" if store.arks else f"clips.{job}.jsonl"
