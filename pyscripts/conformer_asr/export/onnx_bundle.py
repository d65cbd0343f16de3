"""Stage 7: the ONNX bundle, in float and int8."""

import shutil
from pathlib import Path

from conformer_asr.base.config import ExportConfig
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir, write_lines
from conformer_asr.decode.torch_model import load_network
from conformer_asr.export.calibration import calibration_features
from conformer_asr.export.decoder_files import write_decoder
from conformer_asr.export.graphs import export_encoder
from conformer_asr.export.quantize import quantize
from conformer_asr.runtime.bundle import encoder_inputs, onnx_encoder
from conformer_asr.runtime.manifest import Manifest, NetworkFiles, bundle_files, save_manifest
from conformer_asr.runtime.neural_lm import neural_lm_files
from conformer_asr.text.hotwords import read_hotwords
from conformer_asr.text.lm_formats import stored_name
from conformer_asr.text.normalise import NORMALISATION
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID, TOKENS_FILE

HOTWORDS_FILE = "hotwords.txt"


def export_onnx_bundle(experiment: Experiment, train_dir: Path, config: ExportConfig, folder: Path) -> None:
    refuse_foreign_dir(folder, bundle_files(folder))
    card = experiment.load_card()
    tuned = experiment.load_search()
    network = load_network(experiment)
    network.fold_batch_norm()
    floats, int8 = (_network_files(ending, bool(network.decoder)) for ending in (".onnx", ".int8.onnx"))
    manifest = Manifest(
        target="onnx",
        origin=experiment.tuned_digest(),
        feature_type=f"kaldi-{card.fbank.type}",
        features=card.fbank,
        feature_normalisation="global-cmvn-in-encoder",
        text_normalisation=NORMALISATION,
        output_frame_shift_ms=card.model.subsampling * card.fbank.frame_shift_ms,
        max_frames=card.max_frames,
        blank_id=BLANK_ID,
        boundary_id=BOUNDARY_ID,
        lm=stored_name(tuned.lm) if tuned.lm else None,
        hotwords=HOTWORDS_FILE if tuned.hotwords else None,
        neural_lm=bool(tuned.neural_lm),
        search=tuned.search,
        networks={"int8": int8, "float": floats},
    )
    samples = calibration_features(train_dir, card, config.calibration_utterances, card.max_frames)
    with atomic_dir(folder) as partial:
        encoder = partial / floats.encoder
        export_encoder(network, encoder)
        quantize(encoder, partial / int8.encoder, map(encoder_inputs, samples))
        if network.decoder:
            write_decoder(network, partial, floats, int8, list(map(onnx_encoder(encoder, threads=0), samples)))
        shutil.copyfile(experiment.lang / TOKENS_FILE, partial / TOKENS_FILE)
        copy_search_files(tuned, partial)
        save_manifest(manifest, partial)
    print(f"Wrote {folder}")


def _network_files(ending: str, has_decoder: bool) -> NetworkFiles:
    return NetworkFiles(**{name: name + ending for name in (NetworkFiles.model_fields if has_decoder else ["encoder"])})


def copy_search_files(tuned: Tuned, folder: Path) -> None:
    if tuned.lm:
        shutil.copyfile(tuned.lm, folder / stored_name(tuned.lm))
    if tuned.hotwords:  # the user's own file, which may be gzipped or UTF-16
        write_lines(folder / HOTWORDS_FILE, (line for _, line in read_hotwords(tuned.hotwords)))
    for source in neural_lm_files(tuned.neural_lm) if tuned.neural_lm else ():
        shutil.copyfile(source, folder / source.name)
