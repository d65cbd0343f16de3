"""The commands behind the steps from features to export, which document their arguments."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformer_asr.features.store import FeatureStore


def wait_for_lock(descriptor: int, name: str) -> None:
    """Locks a file that the calling shell holds open. macOS has no flock program."""
    from conformer_asr.base.outputs import lock

    lock(descriptor, name, wait=True)


def _store(data_dir: Path, fbank_config: Path, arks: bool) -> "FeatureStore":
    from conformer_asr.base.config import FbankConfig
    from conformer_asr.features.store import FeatureStore

    return FeatureStore(data_dir, FbankConfig.load(fbank_config), arks=arks)


def fbank_begin(data_dir: Path, *, config: Path, force: bool, arks: bool = True) -> None:
    """Prints "current" if there is nothing to compute."""
    from conformer_asr.features.archive import begin_extraction

    store = _store(data_dir, config, arks)
    if not force and store.is_current():
        store.link()
        print("current")
    else:
        begin_extraction(store)


def fbank_job(data_dir: Path, job: int, jobs: int, *, config: Path, arks: bool = True) -> None:
    from conformer_asr.features.archive import extract_share

    extract_share(_store(data_dir, config, arks), job, jobs)


def fbank_finish(data_dir: Path, jobs: int, *, config: Path, arks: bool = True) -> None:
    from conformer_asr.features.archive import finish_extraction

    finish_extraction(_store(data_dir, config, arks), jobs)


def add_noise(data_dir: Path, destination: Path, *, noise_dir: str, rir_dir: str, snr: str, seed: int) -> None:
    from conformer_asr.tools.add_noise import add_noise

    add_noise(data_dir, destination, noise_dir=noise_dir, rir_dir=rir_dir, snr=snr, seed=seed)


def export_onnx(exp: Path, train_dir: Path, *, config: Path) -> None:
    from conformer_asr.base.config import ExportConfig
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.export.onnx_bundle import export_onnx_bundle

    export_onnx_bundle(Experiment(exp), train_dir, ExportConfig.load(config), exp / "export" / "onnx")


def export_rknn(exp: Path, train_dir: Path, test_dirs: list[Path], *, config: Path, target: str, python: Path) -> None:
    from conformer_asr.base.config import ExportConfig
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.export.rknn_bundle import export_rknn_bundle
    from conformer_asr.recipe.options import TagOptions

    TagOptions.parse({"target": target}, "export_rknn.sh")
    export_rknn_bundle(Experiment(exp), train_dir, test_dirs, ExportConfig.load(config), target, python)


COMMANDS = (
    wait_for_lock,
    fbank_begin,
    fbank_job,
    fbank_finish,
    add_noise,
    export_onnx,
    export_rknn,
)
