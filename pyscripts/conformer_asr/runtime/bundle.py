"""Opens a bundle as a Recognizer, on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from conformer_asr.base.errors import UserError
from conformer_asr.features.fbank import Fbank
from conformer_asr.runtime.manifest import DECODER_OUTPUTS, MANIFEST_FILE, load_manifest
from conformer_asr.runtime.recognizer import EncoderFunction, Recognizer, first_utterance
from conformer_asr.search.searcher import DecoderFunction, Searcher
from conformer_asr.text.ngram import NgramLM
from conformer_asr.text.vocabulary import Vocabulary


class Bundle:
    def __init__(self, folder: Path, precision: str | None = None) -> None:
        self.folder = folder
        self.manifest = load_manifest(folder)
        self.precision = precision or next(iter(self.manifest.networks))
        if self.precision not in self.manifest.networks:
            raise UserError(f"{folder} has no {precision} model. It has: {', '.join(self.manifest.networks)}.")
        self.files = self.manifest.networks[self.precision]

    def network_bytes(self) -> int:
        """The size of the encoder and the decoder, with any weights that they keep in files of their own."""
        names = self.files.names()
        return sum((self.folder / name).stat().st_size for name in self.manifest.checksums if name.startswith(names))

    def recognizer(self, threads: int = 0, encoder: EncoderFunction | None = None) -> Recognizer:
        """`threads` 0 uses all cores. A bundle for a chip needs an `encoder` that runs there."""
        manifest = self.manifest
        if encoder is None:
            if manifest.rknn:
                raise UserError(f"{self.folder} is for the NPU of an {manifest.target}. Here, use export/onnx.")
            encoder = onnx_encoder(self.folder / self.files.encoder, threads)
        decoder = open_session(self.folder / self.files.decoder, threads) if self.files.decoder else None
        self._check_search(decoder)
        vocabulary = Vocabulary.load(self.folder)
        searcher = Searcher(
            decoder=onnx_decoder(decoder) if decoder else None,
            lm=NgramLM(self.folder / manifest.lm, vocabulary) if manifest.search.lm_weight else None,
            blank=manifest.blank_id,
            boundary=manifest.boundary_id,
        )
        return Recognizer(
            fbank=Fbank(manifest.features),
            encoder=encoder,
            searcher=searcher,
            subsampling=manifest.subsampling,
            max_frames=manifest.max_frames,
            vocabulary=vocabulary,
            search=manifest.search,
        )

    def _check_search(self, decoder: onnxruntime.InferenceSession | None) -> None:
        """Users edit the manifest's search, and a decoder serves only one method."""
        search = self.manifest.search
        if decoder:
            fits = decoder.get_outputs()[0].name == DECODER_OUTPUTS[search.method]
        else:
            fits = search.method == "ctc" and not search.attention_weight
        if not fits:
            raise UserError(
                f"{self.folder / MANIFEST_FILE}: this model lacks a head that its search needs ({search.describe()}). "
                "Restore search.method and search.attention_weight, or export the bundle again."
            )


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take the cores from the search, which runs between the two networks.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def encoder_inputs(features: np.ndarray) -> dict[str, np.ndarray]:
    return {"features": features[None], "lengths": np.array([len(features)], np.int64)}


def onnx_encoder(path: Path, threads: int) -> EncoderFunction:
    session = open_session(path, threads)
    return lambda features: first_utterance(session.run(None, encoder_inputs(features)))


def decoder_inputs(tokens: np.ndarray, memory: np.ndarray) -> dict[str, np.ndarray]:
    return {"tokens": tokens, "memory": memory}


def onnx_decoder(session: onnxruntime.InferenceSession) -> DecoderFunction:
    return lambda tokens, memory: session.run(None, decoder_inputs(tokens, memory))[0]
