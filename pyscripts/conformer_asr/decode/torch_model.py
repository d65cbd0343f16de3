"""Opens a trained experiment as a Recognizer, on PyTorch."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment
from conformer_asr.features.fbank import Fbank
from conformer_asr.model.network import EncoderGraph, Network, decoder_graph
from conformer_asr.runtime.recognizer import Encoded, EncoderFunction, Recognizer, first_utterance
from conformer_asr.search.searcher import DecoderFunction, Searcher
from conformer_asr.text.ngram import NgramLM
from conformer_asr.text.vocabulary import Vocabulary


def load_network(experiment: Experiment) -> Network:
    card = experiment.load_card()
    network = Network(card.model, card.fbank.dim, len(Vocabulary.load(experiment.lang)))
    try:
        network.load_state_dict(safetensors.torch.load_file(experiment.weights))
    except SafetensorError as error:
        raise UserError(f"{experiment.weights} is damaged ({error}). Delete it and rerun stage 4.") from None
    return network.eval().requires_grad_(False)


def torch_recognizer(experiment: Experiment, search: SearchConfig, lm: Path | None) -> Recognizer:
    torch.set_num_threads(1)  # jobs run side by side
    card = experiment.load_card()
    network = load_network(experiment)
    decoder = _torch_decoder(network) if network.decoder else None
    vocabulary = Vocabulary.load(experiment.lang)
    ngram = NgramLM(lm, vocabulary) if lm else None
    return Recognizer(
        Fbank(card.fbank),
        _torch_encoder(network),
        Searcher(decoder, ngram),
        card.model.subsampling,
        card.max_frames,
        vocabulary,
        search,
    )


def _torch_encoder(network: Network) -> EncoderFunction:
    graph = EncoderGraph(network)

    @torch.inference_mode()
    def encode(features: np.ndarray) -> Encoded:
        outputs = graph(torch.from_numpy(features)[None], torch.tensor([len(features)]))
        return first_utterance([output.numpy() for output in outputs])

    return encode


def _torch_decoder(network: Network) -> DecoderFunction:
    graph = decoder_graph(network)

    @torch.inference_mode()
    def decode(tokens: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return graph(torch.from_numpy(tokens), torch.from_numpy(memory)).numpy()

    return decode
