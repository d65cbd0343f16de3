"""The command behind steps/train_neural_lm.sh."""

import math
from itertools import chain
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.cli.text_commands import transcripts_of


def train_neural_lm(
    lang: Path,
    train: Path,
    dev: Path,
    folder: Path,
    *,
    config: Path,
    lm_text: str,
    encoding: str,
    seed: int,
    device: str,
) -> None:
    from conformer_asr.base.neural_lm_config import NeuralLmConfig
    from conformer_asr.base.outputs import atomic_dir, refuse_foreign_dir, write_lines
    from conformer_asr.recipe.options import split_list
    from conformer_asr.runtime.neural_lm import NEURAL_LM_FILES, REPORT_FILE, open_neural_lm
    from conformer_asr.text.tokenizer import Tokenizer
    from conformer_asr.text.train_lm import open_lm_text
    from conformer_asr.train.machines import choose_machines

    if not 0 <= seed < 1 << 64:
        raise UserError(f"--seed {seed} is out of range. Choose a whole number from 0, of at most 19 digits.")
    settings, machines = NeuralLmConfig.load(config), choose_machines(device, None, 1)
    refuse_foreign_dir(folder, NEURAL_LM_FILES)
    tokenizer = Tokenizer(lang)
    vocabulary = tokenizer.vocabulary
    lines = chain(transcripts_of(train), *(open_lm_text(Path(name), encoding) for name in split_list(lm_text)))
    if not (dev_sentences := list(map(tokenizer.encode, transcripts_of(dev)))):
        raise UserError("The dev set has no transcripts to measure the perplexity on.")

    # Only now, so that a wrong argument does not wait for torch to load.
    from conformer_asr.export.neural_lm import export_neural_lm
    from conformer_asr.model.hardware import choose_device
    from conformer_asr.train import neural_lm

    chosen = choose_device(machines.device, machines.gpus)
    with atomic_dir(folder) as partial:
        text = neural_lm.cut_windows(filter(None, map(tokenizer.encode, lines)), settings.context, len(vocabulary))
        if not text:
            raise UserError("The LM text has no words.")
        dev_text = neural_lm.cut_windows(dev_sentences, settings.context, len(vocabulary))
        model = neural_lm.train_neural_lm(text, dev_text, settings, len(vocabulary), seed, chosen)
        export_neural_lm(model, vocabulary, partial)
        scores = open_neural_lm(partial, vocabulary)(list(map(tuple, dev_sentences)))
        report = [
            f"Transformer LM, {settings.layers} x {settings.dim}, from {neural_lm.count_targets(text)} tokens",
            f"dev perplexity {math.exp(-math.fsum(scores) / neural_lm.count_targets(dev_text)):.3f} per token",
        ]
        write_lines(partial / REPORT_FILE, report)
    print("; ".join(report))


COMMANDS = (train_neural_lm,)
