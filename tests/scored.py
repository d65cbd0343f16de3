"""Experiments that have been decoded and scored, made without a model."""

import os

from conformer_asr.base.config import FbankConfig, SearchConfig
from conformer_asr.base.experiment import Experiment, ModelCard, Tuned
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.base.outputs import write_json
from conformer_asr.data.datadir import data_digest
from conformer_asr.data.tables import write_table
from conformer_asr.score.rates import score_files


def make_set(folder, texts, **tables):
    """A table's name has _ for its dot. Unless told otherwise, the audio is a file that does not exist."""
    if "feats_scp" not in tables:
        tables.setdefault("wav_scp", dict.fromkeys(texts, folder / "absent.wav"))
    for name, table in (tables | {"text": texts}).items():
        write_table(folder / name.replace("_scp", ".scp"), table)
    return folder


def make_experiment(folder, decode_name="", lm_weight=0.5):
    experiment = Experiment(folder, decode_name)
    write_json(experiment.card, ModelCard(model=ModelConfig(), fbank=FbankConfig(), max_frames=100).as_dict())
    experiment.weights.write_bytes(b"weights")
    experiment.save_search(Tuned(SearchConfig(lm_weight=lm_weight)), {})
    return experiment


def add_decoding(experiment, data_dir, hypotheses, suffix="", scored=True, **about):
    folder = experiment.folder / f"decode_{data_dir.name}{suffix}"
    write_table(folder / "text", hypotheses)
    record = {"system": "PyTorch", "origin": experiment.tuned_digest(), "audio": data_digest(data_dir)}
    record |= {"bytes": 2e6, "search": "CTC beam 10", "data": os.path.relpath(data_dir, folder), "rtf": 0.01}
    write_json(folder / "decode.json", record | about)
    if scored:
        score_files(data_dir / "text", folder / "text", folder)
    return folder


def garbled(rng, texts, share, words):
    """About `share` of the words are substituted, deleted or followed by an insertion."""

    def garble(word):
        return rng.choice([rng.choice(words), "", f"{word} {rng.choice(words)}"]) if rng.random() < share else word

    return {key: " ".join(map(garble, text.split())) for key, text in texts.items()}
