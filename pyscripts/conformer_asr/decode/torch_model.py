"""Opens a trained experiment as a Recognizer, on PyTorch."""

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from conformer_asr.base.errors import UserError
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.features.fbank import Fbank
from conformer_asr.model.network import EncoderGraph, MemoryGraph, Network, RescoringGraph, StepGraph
from conformer_asr.runtime.opening import open_searcher
from conformer_asr.runtime.recognizer import Recognizer, first_utterance
from conformer_asr.search.searcher import Searcher
from conformer_asr.search.stepping import Graph, caching_stepper
from conformer_asr.text.vocabulary import Vocabulary


def load_network(experiment: Experiment) -> Network:
    card = experiment.load_card()
    network = Network(card.model, card.fbank.dim, len(Vocabulary.load(experiment.lang)))
    try:
        network.load_state_dict(safetensors.torch.load_file(experiment.weights))
    except SafetensorError as error:
        raise UserError(f"{experiment.weights} is damaged ({error}). Delete it and rerun stage 4.") from None
    return network.eval().requires_grad_(False)


def torch_recognizer(experiment: Experiment, tuned: Tuned | None = None) -> Recognizer:
    """`tuned` replaces the search that stage 5 chose, and its files."""
    torch.set_num_threads(1)  # jobs run side by side
    card = experiment.load_card()
    tuned = tuned or experiment.load_search()
    network = load_network(experiment)
    vocabulary = Vocabulary.load(experiment.lang)
    encode = _on_arrays(EncoderGraph(network))
    return Recognizer(
        fbank=Fbank(card.fbank),
        encoder=lambda features: first_utterance(encode(features[None], np.array([len(features)]))),
        searcher=open_searcher(_bare_searcher(network), card.model.ctc_head, vocabulary, tuned, experiment.folder),
        subsampling=card.model.subsampling,
        max_frames=card.max_frames,
        vocabulary=vocabulary,
        search=tuned.search,
    )


def _bare_searcher(network: Network) -> Searcher:
    if not network.decoder:
        return Searcher()
    rescore = _on_arrays(RescoringGraph(network))
    stepper = caching_stepper(_on_arrays(MemoryGraph(network)), _on_arrays(StepGraph(network)))
    return Searcher(decoder=lambda tokens, memory: rescore(tokens, memory)[0], stepper=stepper)


def _on_arrays(graph: torch.nn.Module) -> Graph:
    @torch.inference_mode()
    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        outputs = graph(*map(torch.from_numpy, inputs))
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run
