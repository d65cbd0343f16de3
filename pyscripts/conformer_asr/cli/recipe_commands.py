"""The commands behind utils/stages.sh. OPTIONS are run.sh's, as name=value."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformer_asr.recipe.plan import Plan


def _plan(options: list[str]) -> "Plan":
    from conformer_asr.recipe.plan import Plan

    return Plan(dict(option.split("=", 1) for option in options))


def _print_variables(variables: dict[str, object]) -> None:
    print("\n".join(f"{name}={value}" for name, value in variables.items()))


def recipe_check(options: list[str]) -> None:
    """Prints the resolved settings."""
    from conformer_asr.recipe import reruns

    plan = _plan(options)
    reruns.check_options(plan)
    _print_variables(plan.shell_variables())


def recipe_start(options: list[str]) -> None:
    from conformer_asr.recipe import reruns

    reruns.start_run(_plan(options))


def recipe_begin(stage: int, options: list[str]) -> None:
    """Prints the resolved settings if the stage is to run, and nothing if it is skipped."""
    from conformer_asr.recipe import reruns

    plan = _plan(options)
    if reruns.begin_stage(plan, stage):
        _print_variables(plan.shell_variables(stage))


def recipe_end(stage: int, options: list[str]) -> None:
    from conformer_asr.recipe import reruns

    reruns.end_stage(_plan(options), stage)


def recipe_summary(options: list[str]) -> None:
    from conformer_asr.recipe.summary import summary

    print("\n".join(summary(_plan(options))))


COMMANDS = (recipe_check, recipe_start, recipe_begin, recipe_end, recipe_summary)
