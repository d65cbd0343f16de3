"""A site's options, in the format of Kaldi's queue.conf."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from conformer_asr.base.errors import UserError
from conformer_asr.base.textfile import iter_lines


@dataclass
class Site:
    path: Path
    command: list[str] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    flags: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def submit_command(self, resources: dict[str, str]) -> list[str]:
        words = self.command.copy()
        for name, value in resources.items():
            flags = self.flags.get((name, value), self.flags.get((name, "*")))
            if flags is None:
                raise UserError(
                    f"{self.path} does not say what '--{name.replace('_', '-')} {value}' means. "
                    f"Correct the option, or add a line: option {name}=* FLAGS"
                )
            words += [flag.replace("$0", value) for flag in flags]
        return words


def read_site(path: Path) -> Site:
    site = Site(path)
    for number, line in iter_lines(path):
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise UserError(f"{path}:{number}: {error}.") from None
        match words:
            case []:
                pass
            case ["command", *command] if command:
                site.command = command
            case ["default", setting] if "=" in setting:
                name, value = _split(setting)
                site.defaults[name] = value
            case ["option", setting, *flags] if "=" in setting:
                site.flags[_split(setting)] = flags
            case _:
                raise UserError(
                    f"{path}:{number}: expected 'command WORDS', 'option NAME=VALUE FLAGS' or 'default NAME=VALUE'."
                )
    if not site.command:
        raise UserError(f"{path} has no 'command' line. Add one, such as: command sbatch")
    return site


def _split(setting: str) -> tuple[str, str]:
    name, _, value = setting.partition("=")
    return name.replace("-", "_"), value
