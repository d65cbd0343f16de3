"""The values of wav.scp: a path or a 'command |', perhaps at another speed."""

import re
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import digest, stat_digest
from conformer_asr.data.audio import Audio, decode_audio, read_audio

# A perturbed copy is a real pipe, which Kaldi's programs can run. We recognise it and resample in process.
_SPEED_COMMAND = "conformer-asr wav --speed"
_PERTURBED_PIPE = re.compile(rf"(.*\|) {_SPEED_COMMAND} ([\d.]+) - \|")
_PERTURBED_FILE = re.compile(rf"{_SPEED_COMMAND} ([\d.]+) ((?:[\w@%+=:,./-]|'[^']*'|\"'\")+) \|")


class WavEntry(NamedTuple):
    source: str
    speed: float = 1.0

    @classmethod
    def parse(cls, value: str) -> Self:
        if match := _PERTURBED_PIPE.fullmatch(value):
            return cls(match[1], float(match[2]))
        if match := _PERTURBED_FILE.fullmatch(value):
            return cls(shlex.split(match[2])[0], float(match[1]))
        return cls(value)

    def __str__(self) -> str:
        if self.speed == 1:
            return self.source
        if self.is_pipe:
            return f"{self.source} {_SPEED_COMMAND} {self.speed:g} - |"
        return f"{_SPEED_COMMAND} {self.speed:g} {shlex.quote(self.source)} |"

    @property
    def is_pipe(self) -> bool:
        return self.source.endswith("|")

    def read_source(self, utterance: str) -> Audio:
        """The audio at its original speed."""
        try:
            return self._run_pipe() if self.is_pipe else read_audio(self.source)
        except UserError as error:
            raise UserError(f"utterance {utterance}: {error}") from None

    def files(self) -> list[str]:
        """The files that it reads; for a pipe, every word that may name one."""
        if self.is_pipe:
            with suppress(ValueError):
                return shlex.split(self.source)
        return [self.source]

    def _run_pipe(self) -> Audio:
        command = ["bash", "-o", "pipefail", "-c", self.source.removesuffix("|")]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode:
            stderr = result.stderr.decode(errors="replace").strip()
            raise UserError(f"'{self.source}' exited with status {result.returncode}: {stderr}")
        return decode_audio(result.stdout, f"the output of '{self.source}'")


def audio_digest(entries: Iterable[tuple[str, WavEntry]]) -> str:
    """Changes when an entry does, or a file that one reads."""
    ordered = sorted(entries)
    files = dict.fromkeys(path for _, entry in ordered for path in entry.files())
    return digest([ordered, stat_digest(files)])
