"""Decides whether a stage runs, is skipped, or is refused."""

import sys
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import link_latest, lock, read_json, write_json
from conformer_asr.base.settings import differences
from conformer_asr.recipe.options import split_list
from conformer_asr.recipe.plan import Plan
from conformer_asr.recipe.stages import TRAINING_STAGE, Stage, describe_stage
from conformer_asr.recipe.training_setup import load_train_config, settings_setup
from conformer_asr.text.vocabulary import TOKENIZER_SETTINGS_FILE

# utils/stages.sh opens the lock files under these numbers, and so holds the locks between our calls.
CORPUS_LOCK, EXPERIMENT_LOCK = 8, 9


def check_options(plan: Plan) -> None:
    """Finds now what would otherwise fail after hours of work."""
    if plan.options.train_config:
        load_train_config(plan.options.train_config, plan.options.epochs)
    for path in plan.lm_texts:
        if not path.is_file():
            raise UserError(f"--lm-text {path} is not a file. To drop the LM text of this tag, pass --lm-text none.")


def start_run(plan: Plan) -> None:
    lock(EXPERIMENT_LOCK, str(plan.experiment.folder), wait=False)
    lock(CORPUS_LOCK, str(plan.data), wait=True)
    _refuse_changed_settings(plan)
    for number in range(plan.run.stage or 0):
        stage = _describe(plan, number)
        if reason := _why_not_current(stage):
            raise UserError(
                f"Cannot start at stage {plan.run.stage}, because stage {number} ({stage.title}) {reason}. "
                f"Rerun with --stage {number}."
            )
    plan.remember_options()


def begin_stage(plan: Plan, number: int) -> bool:
    """Whether the stage is to run."""
    if number < TRAINING_STAGE:  # experiments share these
        lock(CORPUS_LOCK, str(plan.data), wait=True)
    stage = _describe(plan, number)
    if number == TRAINING_STAGE:
        plan.remember_parts()
    if number != plan.run.stage and not _why_not_current(stage):
        _link_outputs(stage)
        print(f"Stage {number} ({stage.title}): up to date, skipped", file=sys.stderr)
        return False
    print(f"Stage {number} ({stage.title})", file=sys.stderr)
    # The inputs are taken before the work, so one that changes meanwhile leaves the stage stale.
    write_json(_pending(stage), stage.inputs())
    stage.stamp.unlink(missing_ok=True)
    return True


def end_stage(plan: Plan, number: int) -> None:
    stage = describe_stage(plan, number)
    if number == 0:
        plan.remember_source()
    _link_outputs(stage)
    write_json(stage.stamp, {"inputs": read_json(_pending(stage)), "outputs": stage.outputs()})
    _pending(stage).unlink()


def stage_is_current(plan: Plan, number: int) -> bool:
    return number <= plan.run.stop_stage and not _why_not_current(describe_stage(plan, number))


def _describe(plan: Plan, number: int) -> Stage:
    stage = describe_stage(plan, number)
    if number == TRAINING_STAGE:
        plan.experiment.refuse_changed_setup(stage.inputs())
    return stage


def _refuse_changed_settings(plan: Plan) -> None:
    """Before any stage runs, and before the tag remembers the options. The data is compared at stage 4."""
    experiment = plan.experiment
    if plan.trained_parts and set(split_list(plan.trained_parts["train"])) != set(plan.parts["train"]):
        experiment.refuse([f"--train, which was {plan.trained_parts['train']}"])
    # Defaults follow the size of the training set, so that must be this tag's.
    if experiment.has_training() and not _why_not_current(describe_stage(plan, 0)):
        if read_json(experiment.lang / TOKENIZER_SETTINGS_FILE).get("nbpe") != plan.nbpe:
            experiment.refuse(["nbpe"])
        experiment.refuse_changed_setup(settings_setup(plan.train_config, plan.fbank, plan.options.seed))


def _why_not_current(stage: Stage) -> str | None:
    stamp = read_json(stage.stamp)
    if not stamp:
        return "has not finished with these settings"
    changed = differences(stamp["inputs"], stage.inputs()) or differences(stamp["outputs"], stage.outputs())
    return f"is stale (changed: {', '.join(changed[:3])})" if changed else None


def _link_outputs(stage: Stage) -> None:
    for link, target in stage.latest.items():
        link_latest(link, target)


def _pending(stage: Stage) -> Path:
    return stage.stamp.with_suffix(".pending")
