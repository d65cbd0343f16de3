"""CPU time until a model of 1 to 2M parameters has 20% greedy WER on AN4's dev split."""

import math
import pickle
import sys
from pathlib import Path

import editdistance
import kaldiio

from conformer_asr.base.config import SearchConfig
from conformer_asr.base.experiment import Experiment, Tuned
from conformer_asr.data.tables import read_table
from conformer_asr.decode.torch_model import torch_recognizer
from conformer_asr.features.archive import read_cmvn
from conformer_asr.recipe.template import init_recipe
from conformer_asr.search.greedy import greedy_search
from conformer_asr.text.tokenizer import Tokenizer
from processes import ESPNET_PYTHON, cpu_seconds_of, faster_precision, last_number_of, output_of

TARGET_WER = 20
PEER_RATES = (0.002, 0.005)
PEER_LIMIT_SECONDS = 1800
OUR_MINUTES = [round(0.6 * 1.25**rung, 2) for rung in range(12)]


def time_to_wer(work, options):
    """As speeds, in runs per CPU hour. Both sides get the same features and tokens."""
    init_recipe(work)
    output_of(work / "run.sh", "--corpus", "an4", "--corpus-dir", options.an4.resolve(), "--stop-stage", "2")
    data = work / "data/an4"
    ours = our_seconds(work, data)
    write_peer_data(data, work / "peer.pickle")
    peer = math.inf
    for rate in PEER_RATES:  # a later one need only run while it can still win
        arguments = [work / "peer.pickle", faster_precision(), rate, TARGET_WER, min(peer, PEER_LIMIT_SECONDS)]
        peer = min(peer, last_number_of(ESPNET_PYTHON, Path(__file__).with_name("espnet_training.py"), *arguments))
    title = f"Runs to {TARGET_WER}% WER on AN4 per CPU hour ({ours:.0f} s against {peer:.0f} s)"
    return title, "ESPnet", 3600 / ours, 3600 / min(peer, PEER_LIMIT_SECONDS)


def our_seconds(work, data):
    """Of the whole step, start-up included, with the least budget of the tiny preset that suffices."""
    for minutes in OUR_MINUTES:
        exp = work / f"exp/{minutes}"
        options = ["--config", work / "conf/train/tiny.yaml", "--minutes", minutes, "--device", "cpu"]
        seconds = cpu_seconds_of(work / "steps/train.sh", *options, data / "train_sp", data / "dev", data / "lang", exp)
        wer = greedy_wer(exp, data / "dev")
        print(f"Ours, {minutes} minutes: {wer:.1f}% after {seconds:.0f} s", file=sys.stderr, flush=True)
        if wer <= TARGET_WER:
            return seconds
    return math.inf


def greedy_wer(exp, data_dir):
    model, references = torch_recognizer(Experiment(exp), Tuned(SearchConfig())), read_table(data_dir / "text")
    errors = 0
    for key, features in kaldiio.load_scp(str(data_dir / "feats.scp")).items():
        tokens = [token for piece in model.pieces(features.copy()) for token in greedy_search(piece.log_probs)]
        errors += editdistance.eval(references[key].split(), model.vocabulary.decode(tokens).split())
    return 100 * errors / sum(len(text.split()) for text in references.values())


def write_peer_data(data, path):
    tokenizer, (mean, deviation) = Tokenizer(data / "lang"), read_cmvn(data / "cmvn.ark")
    content = {"tokens": [*tokenizer.vocabulary.tokens, "<sos/eos>"]}  # ESPnet's is the last
    for name, folder in (("train", data / "train_sp"), ("dev", data / "dev")):
        texts = read_table(folder / "text")
        content[name] = [
            ((features - mean) / deviation, tokenizer.encode(texts[key]), texts[key].split())
            for key, features in kaldiio.load_scp(str(folder / "feats.scp")).items()
        ]
    path.write_bytes(pickle.dumps(content))
