"""The commands that score, table and compare decodings."""

from pathlib import Path


def score(reference: Path, hypothesis: Path, folder: Path, *, encoding: str) -> None:
    from conformer_asr.score.rates import score_files

    score_files(reference, hypothesis, folder, encoding)


def write_results(exp: Path) -> None:
    from conformer_asr.base.experiment import Experiment
    from conformer_asr.score.results import write_results

    experiment = Experiment(exp)
    experiment.load_card()
    write_results(experiment)


def results(folder: list[Path] = []) -> None:  # noqa: B006 (it is never changed)
    """Print one table of all experiments under the folders, or under exp.

    A decoding whose model, search or data has changed since is left out, and named.
    """
    from conformer_asr.score.results import all_results

    print(*all_results(folder or [Path("exp")]), sep="\n")


def compare(a: Path, b: Path) -> None:
    """Say whether the difference between two experiments, or two decode folders, is real.

    Experiments are compared by their default decodings, on each set that both have.
    """
    from conformer_asr.score.compare import compare_folders

    print(*compare_folders(a, b), sep="\n")


LISTED = (results, compare)
COMMANDS = (*LISTED, score, write_results)
