"""Stage 8: the package for a Rockchip NPU, decoded in the toolkit's simulator."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from conformer_asr.base.config import ExportConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import atomic_dir, atomic_path, refuse_foreign_dir
from conformer_asr.decode.decoding import System, decode_share, write_decoding
from conformer_asr.decode.torch_model import load_network
from conformer_asr.export.calibration import calibration_features
from conformer_asr.export.graphs import export_static_encoder
from conformer_asr.export.rknn_toolkit import build_rknn
from conformer_asr.runtime.bundle import Bundle
from conformer_asr.runtime.manifest import BUNDLE_FORMAT, RknnDetails, bundle_files, save_manifest
from conformer_asr.runtime.static_window import static_encoder, window_inputs

ENCODER_FILE = "encoder.rknn"


def export_rknn_bundle(
    experiment: Experiment, train_dir: Path, test_dirs: list[Path], config: ExportConfig, target: str, python: Path
) -> None:
    """The encoder and the CTC head go to the NPU. The int8 decoder and all else come from the ONNX bundle."""
    source = Bundle(experiment.folder / "export" / "onnx", "int8")
    if source.manifest.origin != experiment.tuned_digest():
        raise UserError(f"{source.folder} is older than the model or its search. Rerun stage 7.")
    card, precision = experiment.load_card(), config.rknn.precision
    subsampling = card.model.subsampling
    window = min(source.manifest.max_frames, int(config.rknn.window_seconds * card.fbank.frames_per_second))
    samples = (
        calibration_features(train_dir, card, config.calibration_utterances, window) if precision == "int8" else []
    )
    network = load_network(experiment)
    network.fold_batch_norm()

    folder = source.folder.with_name(target)
    refuse_foreign_dir(folder, bundle_files(folder))
    log = experiment.folder / "log" / f"{target}.log"
    print(f"Building an {precision} model for {target}, with a window of {window} frames; the log is {log}")
    files = source.files.model_copy(update={"encoder": ENCODER_FILE})
    left_out = (source.files.encoder, *source.manifest.networks["float"].names())
    with atomic_dir(folder) as partial, tempfile.TemporaryDirectory() as work:
        static_onnx = Path(work, ENCODER_FILE).with_suffix(".onnx")
        export_static_encoder(network, window, static_onnx)
        calibration = [window_inputs(sample, window, subsampling) for sample in samples]
        with build_rknn(python, static_onnx, target, calibration, log) as simulator:
            shutil.copyfile(Path(work, ENCODER_FILE), partial / ENCODER_FILE)
            for name in source.manifest.checksums:
                if not name.startswith(left_out):
                    shutil.copyfile(source.folder / name, partial / name)
            version = simulator.toolkit_version
            changes = {
                "format_version": BUNDLE_FORMAT,
                "target": target,
                "max_frames": window,
                "networks": {precision: files},
                "rknn": RknnDetails(toolkit_version=version, min_librknnrt_version=version),
            }
            save_manifest(source.manifest.model_copy(update=changes), partial)

            bundle = Bundle(partial)
            recognizer = bundle.recognizer(1, static_encoder(simulator.run, window, subsampling))
            name = f"RKNN {precision}, {target} simulator"
            system = System(recognizer, name, bundle.manifest.origin, bundle.network_bytes(), timed=False)
            shares = {data_dir: decode_share(system, data_dir, 1, 1) for data_dir in test_dirs}

    with atomic_path(folder.with_name(f"{target}.tar.gz")) as archive, tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, target, filter=_without_owner)
    for data_dir, share in shares.items():
        write_decoding([share], data_dir, experiment.folder / f"decode_{data_dir.name}_{target}")
    print(f"Wrote {folder} and {folder}.tar.gz")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
