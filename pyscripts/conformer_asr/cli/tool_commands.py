"""The commands behind the data-directory tools in utils/."""

from pathlib import Path

from conformer_asr.base.errors import UserError


def perturb_speed(source: Path, destination: Path) -> None:
    from conformer_asr.data import datadir

    if destination.resolve() == source.resolve():
        raise UserError("The perturbed copies need a directory of their own.")
    datadir.write_utterances(destination, datadir.perturb_speed(datadir.read_utterances(source)))


COMMANDS = (perturb_speed,)
