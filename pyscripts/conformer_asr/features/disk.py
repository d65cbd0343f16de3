"""Checks that the features of a data directory will fit on its disk."""

import shutil

from conformer_asr.base.errors import UserError
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.datadir import read_durations, read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.features.store import FeatureStore

_SAMPLED_RECORDINGS = 10
_TABLE_BYTES = 400  # for each utterance, in the tables and the jobs' records


def estimated_bytes(store: FeatureStore) -> int:
    config = store.config
    if not store.arks:
        return 2 * _TABLE_BYTES * len(read_signals(store.data_dir))
    if (store.data_dir / "utt2dur").exists():
        durations = read_durations(store.data_dir)
        count, seconds = len(durations), sum(durations.values())
    else:
        signals = read_signals(store.data_dir)
        groups = group_by_recording(signals.items())
        sample = spread_sample(groups, min(_SAMPLED_RECORDINGS, len(groups) // _SAMPLED_RECORDINGS + 1))
        count, seconds = (
            len(signals),
            sum(one.seconds(config) for one in load_groups(sample)) * len(groups) / len(sample),
        )
    values = seconds * config.frames_per_second * config.dim
    # A compressed matrix has one byte for each value, and eight for each column.
    return int((values + 8 * config.dim * count if config.compress else 4 * values) + _TABLE_BYTES * count)


def check_disk_space(store: FeatureStore) -> None:
    store.folder.parent.mkdir(exist_ok=True)
    needed, free = estimated_bytes(store), shutil.disk_usage(store.folder.parent).free
    if needed > free:
        can_shrink = store.arks and not store.config.compress
        hint = ", or set 'compress: true' in the --fbank-config, to need a quarter" if can_shrink else ""
        raise UserError(
            f"The features of {store.data_dir} need about {needed / 1e6:,.0f} MB, and only {free / 1e6:,.0f} MB is "
            f"free. Free some space, or make {store.folder.parent} a link to a folder on a larger disk{hint}."
        )
