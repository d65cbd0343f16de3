"""Opens a bundle as a Recognizer, on ONNX Runtime."""

from functools import cache
from pathlib import Path

import numpy as np

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Tuned
from conformer_asr.features.fbank import Fbank
from conformer_asr.runtime.manifest import NEXT_TOKEN_OUTPUT, load_manifest
from conformer_asr.runtime.opening import open_searcher
from conformer_asr.runtime.recognizer import EncoderFunction, Recognizer, first_utterance
from conformer_asr.runtime.session import open_session
from conformer_asr.search.searcher import Searcher
from conformer_asr.search.stepping import Graph, caching_stepper, rereading_stepper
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

    @property
    def tuned(self) -> Tuned:
        """Its own search and files. `bundle.tuned._replace(lm=path)` makes one with another LM, say."""
        manifest = self.manifest
        lm, hotwords = (self.folder / name if name else None for name in (manifest.lm, manifest.hotwords))
        return Tuned(manifest.search, lm, hotwords, self.folder if manifest.neural_lm else None)

    def recognizer(
        self, threads: int = 0, encoder: EncoderFunction | None = None, tuned: Tuned | None = None
    ) -> Recognizer:
        """`threads` 0 uses all cores. A bundle for a chip needs an `encoder` that runs there."""
        manifest = self.manifest
        if encoder is None:
            if manifest.rknn:
                raise UserError(f"{self.folder} is for the NPU of an {manifest.target}. Here, use export/onnx.")
            encoder = onnx_encoder(self.folder / self.files.encoder, threads)
        tuned = tuned or self.tuned
        if not tuned.search.lm_weight and tuned.lm == self.tuned.lm:
            tuned = tuned._replace(lm=None)  # it can be slow to load
        vocabulary = Vocabulary.load(self.folder)
        return Recognizer(
            fbank=Fbank(manifest.features),
            encoder=encoder,
            searcher=open_searcher(
                *self._bare_searcher(threads, tuned.search.decoder_leads), vocabulary, tuned, self.folder
            ),
            subsampling=manifest.subsampling,
            max_frames=manifest.max_frames,
            vocabulary=vocabulary,
            search=tuned.search,
        )

    def _bare_searcher(self, threads: int, will_step: bool) -> tuple[Searcher, bool]:
        """With the decoder alone, and whether the model has a CTC head."""
        files, has_ctc, decoder, stepper = self.files, True, None, None
        if files.decoder:
            session = open_session(self.folder / files.decoder, threads)
            has_ctc = session.get_outputs()[0].name != NEXT_TOKEN_OUTPUT

            def whole(tokens: np.ndarray, memory: np.ndarray) -> np.ndarray:
                return session.run(None, decoder_inputs(tokens, memory))[0]

            decoder, stepper = (whole, None) if has_ctc else (None, rereading_stepper(whole))
        if files.decoder_memory and files.decoder_step:
            names = (files.decoder_memory, files.decoder_step)
            stepper = caching_stepper(*(onnx_graph(self.folder / name, threads, lazy=not will_step) for name in names))
        ids = self.manifest
        return Searcher(decoder, stepper=stepper, blank=ids.blank_id, boundary=ids.boundary_id), has_ctc


def encoder_inputs(features: np.ndarray) -> dict[str, np.ndarray]:
    return {"features": features[None], "lengths": np.array([len(features)], np.int64)}


def onnx_encoder(path: Path, threads: int) -> EncoderFunction:
    session = open_session(path, threads)
    return lambda features: first_utterance(session.run(None, encoder_inputs(features)))


def decoder_inputs(tokens: np.ndarray, memory: np.ndarray) -> dict[str, np.ndarray]:
    return {"tokens": tokens, "memory": memory}


def onnx_graph(path: Path, threads: int, lazy: bool = False) -> Graph:
    """Takes its inputs in order. One that is known to be needed loads now, before an export can replace it."""
    load = cache(lambda: open_session(path, threads))
    if not lazy:
        load()

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        session = load()
        return session.run(None, {one.name: array for one, array in zip(session.get_inputs(), inputs, strict=True)})

    return run
