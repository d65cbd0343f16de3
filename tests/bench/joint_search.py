"""Joint CTC-attention search with a beam of 10, from features to tokens, in PyTorch on both sides.

ESPnet searches with our trained decoder, loaded into its own class, over our memory and posteriors. Its time includes
its own encoder and CTC head at the same sizes.
"""

import json
import pickle
from pathlib import Path

import editdistance
import torch

import workload
from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.base.jobs import spread_sample
from conformer_asr.data.datadir import read_signals
from conformer_asr.data.signals import group_by_recording, load_groups
from conformer_asr.data.tables import read_table
from conformer_asr.decode.torch_model import load_network, torch_recognizer
from conformer_asr.model.layers import sinusoids
from conformer_asr.score.align import word_units
from processes import ESPNET_PYTHON, output_of

SEARCH = SearchConfig(method="joint", beam=10, attention_weight=0.3)


def joint_search(work, options):
    experiment = Experiment(options.experiment)
    recognizer, model = torch_recognizer(experiment, Tuned(SEARCH)), experiment.load_card().model
    signals = spread_sample(list(read_signals(options.data).items()), options.utterances)
    features = {one.id: recognizer.fbank.of_utterance(one) for one in load_groups(group_by_recording(signals))}
    pieces = {key: list(recognizer.pieces(matrix)) for key, matrix in features.items()}
    features = {key: matrix for key, matrix in features.items() if len(pieces[key]) == 1}  # ESPnet cuts nothing
    seconds = sum(map(len, features.values())) / recognizer.fbank.config.frames_per_second

    def search(matrix):
        return recognizer.searcher.nbests(next(recognizer.pieces(matrix)), [SEARCH])[0][0].tokens

    ours = workload.timed(search, list(features.values()))
    network = load_network(experiment)
    job = {
        "model": dict(model),
        "search": dict(SEARCH),
        "boundary": recognizer.searcher.boundary,
        "decoder": dict(network.decoder.state_dict()),
        "positions": sinusoids(torch.arange(recognizer.max_frames), model.dim),
        "utterances": [(matrix, *pieces[key][0]) for key, matrix in features.items()],
    }
    (work / "job.pickle").write_bytes(pickle.dumps(job))
    printed = output_of(ESPNET_PYTHON, Path(__file__).with_name("espnet_search.py"), work / "job.pickle")
    peer = json.loads(printed.splitlines()[-1])

    texts = read_table(options.data / "text")
    references = [word_units(texts[key]) for key in features]

    def wer(sentences):
        hypotheses = (word_units(recognizer.vocabulary.decode(tokens)) for tokens in sentences)
        return 100 * sum(map(editdistance.eval, references, hypotheses)) / sum(map(len, references))

    parameters = sum(weight.numel() for weight in network.parameters()) / 1e6
    title = f"Joint beam 10, {parameters:.1f}M parameters (WER {wer(ours[0]):.2f}, ESPnet's {wer(peer[0]):.2f})"
    return title, "ESPnet", seconds / ours[1], seconds / peer[1]
