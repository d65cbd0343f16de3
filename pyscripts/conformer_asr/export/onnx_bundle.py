"""Stage 7: the ONNX bundle, in float and int8."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conformer_asr.base.config import ExportConfig
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.frames import SUBSAMPLING
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir
from conformer_asr.decode.torch_model import load_network
from conformer_asr.export.calibration import calibration_features
from conformer_asr.export.graphs import export_decoder, export_encoder
from conformer_asr.export.quantize import quantize
from conformer_asr.runtime.bundle import encoder_inputs, onnx_encoder
from conformer_asr.runtime.manifest import Manifest, NetworkFiles, bundle_files, save_manifest
from conformer_asr.search.greedy import greedy_search
from conformer_asr.text.lm_formats import stored_name
from conformer_asr.text.normalise import NORMALISATION
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID, TOKENS_FILE

FLOAT_FILES = NetworkFiles(encoder="encoder.onnx", decoder="decoder.onnx")
INT8_FILES = NetworkFiles(encoder="encoder.int8.onnx", decoder="decoder.int8.onnx")


def export_onnx_bundle(experiment: Experiment, train_dir: Path, config: ExportConfig, folder: Path) -> None:
    refuse_foreign_dir(folder, bundle_files(folder))
    card = experiment.load_card()
    search, lm = experiment.load_search()
    manifest = Manifest(
        target="onnx",
        origin=experiment.tuned_digest(),
        feature_type=f"kaldi-{card.fbank.type}",
        features=card.fbank,
        feature_normalisation="global-cmvn-in-encoder",
        text_normalisation=NORMALISATION,
        output_frame_shift_ms=SUBSAMPLING * card.fbank.frame_shift_ms,
        max_frames=card.max_frames,
        blank_id=BLANK_ID,
        boundary_id=BOUNDARY_ID,
        lm=stored_name(lm),
        search=search,
        networks={"int8": INT8_FILES, "float": FLOAT_FILES},
    )
    network = load_network(experiment)
    network.fold_batch_norm()
    samples = calibration_features(train_dir, card.fbank, config.calibration_utterances, card.max_frames)
    with atomic_dir(folder) as partial:
        encoder, decoder = partial / FLOAT_FILES.encoder, partial / FLOAT_FILES.decoder
        export_encoder(network, encoder)
        export_decoder(network, decoder)
        quantize(encoder, partial / INT8_FILES.encoder, map(encoder_inputs, samples))
        quantize(decoder, partial / INT8_FILES.decoder, _decoder_inputs(encoder, samples))
        shutil.copyfile(experiment.lang / TOKENS_FILE, partial / TOKENS_FILE)
        shutil.copyfile(lm, partial / manifest.lm)
        save_manifest(manifest, partial)
    print(f"Wrote {folder}")


def _decoder_inputs(encoder: Path, samples: list[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    for logits, memory in map(onnx_encoder(encoder, threads=0), samples):
        yield {"tokens": np.array([[BOUNDARY_ID, *greedy_search(logits), BOUNDARY_ID]]), "memory": memory[None]}
