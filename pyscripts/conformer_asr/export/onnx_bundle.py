"""Stage 7: the ONNX bundle, in float and int8."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conformer_asr.base.config import ExportConfig, SearchConfig
from conformer_asr.base.experiment import Experiment
from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir
from conformer_asr.decode.torch_model import load_network
from conformer_asr.export.calibration import calibration_features
from conformer_asr.export.graphs import export_decoder, export_encoder
from conformer_asr.export.quantize import quantize
from conformer_asr.runtime.bundle import decoder_inputs, encoder_inputs, onnx_decoder, onnx_encoder, open_session
from conformer_asr.runtime.manifest import Manifest, NetworkFiles, bundle_files, save_manifest
from conformer_asr.search.attention import AttentionBeamSearch
from conformer_asr.search.greedy import greedy_search
from conformer_asr.search.searcher import scorer_of
from conformer_asr.text.lm_formats import stored_name
from conformer_asr.text.normalise import NORMALISATION
from conformer_asr.text.vocabulary import BLANK_ID, BOUNDARY_ID, TOKENS_FILE

ENCODER, INT8_ENCODER = "encoder.onnx", "encoder.int8.onnx"
DECODER, INT8_DECODER = "decoder.onnx", "decoder.int8.onnx"


def export_onnx_bundle(experiment: Experiment, train_dir: Path, config: ExportConfig, folder: Path) -> None:
    refuse_foreign_dir(folder, bundle_files(folder))
    card = experiment.load_card()
    search, lm, *_ = experiment.load_search()
    assert lm
    network = load_network(experiment)
    network.fold_batch_norm()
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
        lm=stored_name(lm),
        search=search,
        networks={
            "int8": NetworkFiles(encoder=INT8_ENCODER, decoder=INT8_DECODER if network.decoder else None),
            "float": NetworkFiles(encoder=ENCODER, decoder=DECODER if network.decoder else None),
        },
    )
    samples = calibration_features(train_dir, card, config.calibration_utterances, card.max_frames)
    with atomic_dir(folder) as partial:
        encoder, decoder = partial / ENCODER, partial / DECODER
        export_encoder(network, encoder)
        quantize(encoder, partial / INT8_ENCODER, map(encoder_inputs, samples))
        if network.decoder:
            export_decoder(network, decoder)
            quantize(decoder, partial / INT8_DECODER, _decoder_samples(encoder, decoder, samples))
        shutil.copyfile(experiment.lang / TOKENS_FILE, partial / TOKENS_FILE)
        shutil.copyfile(lm, partial / manifest.lm)
        save_manifest(manifest, partial)
    print(f"Wrote {folder}")


def _decoder_samples(encoder: Path, decoder: Path, samples: list[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    """What a greedy search would ask of the decoder."""
    decode = onnx_decoder(open_session(decoder, threads=0))
    for logits, memory in map(onnx_encoder(encoder, threads=0), samples):
        if logits is None:
            search = AttentionBeamSearch(scorer_of(decode, memory), len(memory))
            tokens = search.best(SearchConfig(method="attention", beam=1))
            sequences = [tokens[:length] for length in range(len(tokens) + 1)]
        else:
            sequences = [(*greedy_search(logits), BOUNDARY_ID)]
        for sequence in sequences:
            yield decoder_inputs(np.array([[BOUNDARY_ID, *sequence]]), memory[None])
