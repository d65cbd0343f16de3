"""Decides whether a stage runs, is skipped, or is refused."""

import shutil
import sys
import time
from pathlib import Path
from typing import Any

from conformer_asr.base.config import MAX_LM_ORDER, FbankConfig
from conformer_asr.base.errors import UserError
from conformer_asr.base.model_config import ModelConfig
from conformer_asr.base.neural_lm_config import NeuralLmConfig
from conformer_asr.base.outputs import digest, link_latest, lock, read_json, write_json
from conformer_asr.base.settings import differences
from conformer_asr.decode.grid import Grid
from conformer_asr.features.experiment_sounds import sounds_setup
from conformer_asr.recipe.corpus import OwnCorpus
from conformer_asr.recipe.options import DEFAULT_FBANK_CONFIG, TRAINING_STAGE, split_list
from conformer_asr.recipe.plan import Plan
from conformer_asr.recipe.provenance import record_stage
from conformer_asr.recipe.stages import Stage, describe_stage
from conformer_asr.recipe.training_setup import load_train_config, settings_setup
from conformer_asr.text.lm_prune import parse_prune
from conformer_asr.text.vocabulary import TOKENIZER_SETTINGS_FILE

# utils/stages.sh opens the lock files under these numbers, and so holds the locks between our calls.
CORPUS_LOCK, EXPERIMENT_LOCK = 8, 9


def check_options(plan: Plan) -> None:
    """Finds now what would otherwise fail after hours of work."""
    options = plan.options
    FbankConfig.load(options.fbank_config or DEFAULT_FBANK_CONFIG)
    if options.train_config:
        load_train_config(options.train_config, options.epochs)
    named = {"--lm": options.lm, "--hotwords": options.hotwords, "--neural-lm": options.neural_lm}
    texts = plan.lm_texts if options.neural_lm or not options.lm else []
    files = [(option, Path(name)) for option, name in named.items() if name] + [("--lm-text", one) for one in texts]
    for option, path in files:
        if not path.is_file():
            raise UserError(f"{option} {path} is not a file. To drop it from this tag, pass {option} none.")
    if options.neural_lm:
        NeuralLmConfig.load(Path(options.neural_lm))
    # For its refusals. The model is not known yet, so one with both heads stands in.
    Grid(plan.decode_config, ModelConfig(), hotwords=bool(options.hotwords), neural_lm=False)
    parse_prune(options.lm_prune, options.lm_order or MAX_LM_ORDER)
    if options.lmplz and not options.lm and not shutil.which(options.lmplz):
        raise UserError(f"--lmplz {options.lmplz} is not a program. To drop it from this tag, pass --lmplz none.")
    for role, parts in plan.corpus.parts.items() if isinstance(plan.corpus, OwnCorpus) else ():
        if missing := [part for part in parts if not Path(part).exists()]:
            raise UserError(
                f"--{role} {missing[0]} does not exist. Name a Kaldi data directory, a manifest or a folder."
            )


def start_run(plan: Plan) -> None:
    lock(EXPERIMENT_LOCK, str(plan.experiment.folder), wait=False)
    lock(CORPUS_LOCK, str(plan.data), wait=True)
    experiment, trained_on = plan.experiment, plan.trained_parts.get("train")
    # The user's own data may have moved, so it is known by its content, at stage 4.
    has_parts = not isinstance(plan.corpus, OwnCorpus)
    if has_parts and trained_on and set(split_list(trained_on)) != set(plan.corpus.parts["train"]):
        experiment.refuse([f"--train, which was {trained_on}"])
    if plan.options.train_config:  # the corpus's own preset is known only after stage 0
        experiment.refuse_changed_setup(sounds_setup(plan.train_config.augment, experiment))
    for number in range(plan.run.stage or 0):
        stage = describe_stage(plan, number)
        if reason := _why_not_current(stage, _inputs(plan, stage, number)):
            raise UserError(
                f"Cannot start at stage {plan.run.stage}, because stage {number} ({stage.title}) {reason}. "
                f"Rerun with --stage {number}."
            )
        if number == 0:
            _refuse_changed_settings(plan)
    if plan.run.stage or not experiment.has_training():  # otherwise stage 0 does it, once it can tell
        plan.remember_options()


def begin_stage(plan: Plan, number: int) -> bool:
    """Whether the stage is to run."""
    if number < TRAINING_STAGE:  # experiments share these
        lock(CORPUS_LOCK, str(plan.data), wait=True)
    if number:
        _refuse_other_data(plan)
    stage = describe_stage(plan, number)
    # The inputs are taken before the work, so one that changes meanwhile leaves the stage stale.
    inputs = _inputs(plan, stage, number)
    if number == TRAINING_STAGE:
        plan.remember_parts()
    # A run that was started together with this one may have just done the stage that both name.
    must_run = number == plan.run.stage and read_json(stage.stamp).get("finished", 0) < plan.started
    if not must_run and not _why_not_current(stage, inputs):
        print(f"Stage {number} ({stage.title}): up to date, skipped", file=sys.stderr)
        _conclude(plan, stage, number)
        return False
    print(f"Stage {number} ({stage.title})", file=sys.stderr)
    record_stage(plan, number)
    write_json(_pending(stage), inputs)
    stage.stamp.unlink(missing_ok=True)
    return True


def end_stage(plan: Plan, number: int) -> None:
    stage = describe_stage(plan, number)
    write_json(
        stage.stamp, {"inputs": read_json(_pending(stage)), "outputs": stage.outputs(), "finished": time.time_ns()}
    )
    _pending(stage).unlink()
    _conclude(plan, stage, number)


def stage_is_current(plan: Plan, number: int) -> bool:
    if number > plan.last_stage:
        return False
    stage = describe_stage(plan, number)
    return not _why_not_current(stage, stage.inputs())


def _inputs(plan: Plan, stage: Stage, number: int) -> dict[str, Any]:
    inputs = stage.inputs()
    if number == TRAINING_STAGE:
        plan.experiment.refuse_changed_setup(inputs)
    return inputs


def _conclude(plan: Plan, stage: Stage, number: int) -> None:
    for link, target in stage.latest.items():
        link_latest(link, target)
    if number == 0:
        plan.remember_source()
        _refuse_changed_settings(plan)
        plan.remember_options()
        if isinstance(plan.corpus, OwnCorpus):
            print(plan.describe_choices(), file=sys.stderr)


def _refuse_changed_settings(plan: Plan) -> None:
    """After stage 0, since defaults follow the data, and before the tag remembers the options."""
    experiment = plan.experiment
    if experiment.has_training():
        if read_json(experiment.lang / TOKENIZER_SETTINGS_FILE).get("nbpe") != plan.nbpe:
            experiment.refuse(["nbpe"])
        experiment.refuse_changed_setup(settings_setup(plan.train_config, plan.fbank, plan.options.seed))


def _refuse_other_data(plan: Plan) -> None:
    stage = describe_stage(plan, 0)
    prepared = read_json(stage.stamp).get("inputs") or read_json(_pending(stage))
    if digest({name: prepared.get(name) for name in plan.corpus.identity()}) != plan.data_id:
        raise UserError(
            f"Another run has meanwhile prepared {plan.data} from other data. "
            "Run the two one after the other, or give other data another --corpus name."
        )


def _why_not_current(stage: Stage, inputs: dict[str, Any]) -> str | None:
    stamp = read_json(stage.stamp)
    if not stamp:
        return "has not finished with these settings"
    changed = differences(stamp["inputs"], inputs) or differences(stamp["outputs"], stage.outputs())
    changed = [name for name in changed if ".sizes." not in name]  # of whole arks, which only follow --nj
    return f"is stale (changed: {', '.join(changed[:3])})" if changed else None


def _pending(stage: Stage) -> Path:
    return stage.stamp.with_suffix(".pending")
