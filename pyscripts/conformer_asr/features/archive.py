"""Stage 1: computes features into Kaldi arks in parallel jobs, and reads them back."""

import zlib
from collections import defaultdict
from pathlib import Path

import kaldiio
import numpy as np
from kaldiio.matio import read_matrix_or_vector

from conformer_asr.base.jobs import job_share, load_shares, save_share
from conformer_asr.base.outputs import digest, partial_path, publish, read_json, remove, write_json
from conformer_asr.data.datadir import read_wav_scp
from conformer_asr.data.tables import write_table
from conformer_asr.data.wav_scp import WavEntry
from conformer_asr.features.fbank import Fbank
from conformer_asr.features.store import CMVN_FILE, RECORD_FILE, FeatureStore, MatrixPlace

_ORIGIN_FILE = "origin.json"
_VARIANCE_FLOOR = 1e-4


def begin_extraction(store: FeatureStore) -> None:
    Fbank(store.config)  # a bad setting fails here, once, and not in every job
    work = partial_path(store.folder)
    remove(work)
    # Taken before any audio is read, so a file that changes meanwhile leaves the features stale.
    write_json(work / _ORIGIN_FILE, store.origin())


def extract_share(store: FeatureStore, job: int, jobs: int) -> None:
    """One job: its ark, and a record of where each matrix lies and of its share of the CMVN statistics."""
    work = partial_path(store.folder)
    fbank = Fbank(store.config)
    copies = defaultdict(list)  # all speeds of a recording go to one job, which decodes it once
    for key, entry in read_wav_scp(store.data_dir).items():
        copies[entry.source].append((key, entry.speed))

    stats = np.zeros((2, store.config.num_bins + 1))
    matrices = {}
    with (work / _ark_name(job)).open("wb") as ark:
        for source in job_share(list(copies), job, jobs):
            entry = WavEntry(source)
            audio = entry.read_source(copies[source][0][0])
            # Of the audio, because the last bits of the features vary with the CPU.
            checksum = zlib.crc32(audio.samples.data if entry.is_pipe else Path(source).read_bytes())
            for key, speed in copies[source]:
                features = fbank.of_audio(audio, speed)
                matrices[key] = (ark.tell() + len(key.encode()) + 1, len(features), [checksum, speed])
                # Kaldi's only empty matrix is 0 x 0.
                kaldiio.save_ark(ark, {key: features if len(features) else features.reshape(0, 0)})
                stats += _cmvn_stats(features)
    save_share(work, job, {"matrices": matrices, "stats": stats.tolist()})


def finish_extraction(store: FeatureStore, jobs: int) -> None:
    work = partial_path(store.folder)
    origin = read_json(work / _ORIGIN_FILE)
    stats = np.zeros((2, store.config.num_bins + 1))
    locations, frames, checksums = {}, {}, {}
    for job, share in enumerate(load_shares(work, jobs), 1):
        stats += share["stats"]
        for key, (offset, frames[key], checksums[key]) in share["matrices"].items():
            locations[key] = f"{origin['place']}/{_ark_name(job)}:{offset}"
    for record in list(work.glob("*.json")):
        record.unlink()

    write_table(work / "feats.scp", locations)
    write_table(work / "utt2num_frames", frames)
    with (work / CMVN_FILE).open("wb") as file:
        kaldiio.save_mat(file, stats)
    sizes = {path.name: path.stat().st_size for path in sorted(work.iterdir())}
    record_values = {"config": store.config.as_dict(), "origin": origin, "content": digest(checksums), "sizes": sizes}
    write_json(work / RECORD_FILE, record_values)
    publish(work, store.folder)
    store.link()
    print(f"{store.data_dir}: features of {len(locations)} utterances, {int(stats[0, -1])} frames")


def read_matrix(place: MatrixPlace) -> np.ndarray:
    place.ark.seek(place.offset)
    return read_matrix_or_vector(place.ark)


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


def _ark_name(job: int) -> str:
    return f"raw_fbank.{job}.ark"
