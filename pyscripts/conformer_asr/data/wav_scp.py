"""The values of wav.scp: a path or a 'command |', perhaps for one channel or at another speed."""

import os
import re
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple, Self

from conformer_asr.base.errors import UserError
from conformer_asr.data.audio import AudioStream, Channel, Recording, open_audio, spooled_file, stream_of_file

EACH_CHANNEL = "each"
MAX_PIPE_BYTES = 1 << 32  # the most that a WAV header can describe
_STDERR_TAIL = 1000

# A channel or a perturbed copy is a real pipe, which Kaldi's programs can run. We recognise it and work in process.
_COMMAND = "conformer-asr wav"
_OPTIONS = rf"{_COMMAND}(?= --)(?: --channel (?P<channel>\d+|mix))?(?: --speed (?P<speed>\d+\.?\d*))?"
_OUR_PIPE = re.compile(rf"(?P<source>.*\|) {_OPTIONS} - \|")
_OUR_FILE = re.compile(rf"{_OPTIONS} (?P<source>(?:[\w@%+=:,./-]++|'[^']*'|\"'\")+) \|")
_QUOTING = re.compile(r"['\"\\]")
_PLAIN_WORDS = re.compile(r"[^\s();<>|&]+|[();<>|&]+").findall


class WavEntry(NamedTuple):
    source: str
    speed: float = 1.0
    channel: Channel = None

    @classmethod
    def parse(cls, value: str) -> Self:
        if _COMMAND not in value or not (match := _OUR_FILE.fullmatch(value) or _OUR_PIPE.fullmatch(value)):
            return cls(value)
        source = match["source"] if match.re is _OUR_PIPE else _unquoted(match["source"])
        if match.re is _OUR_FILE and source.endswith("|"):  # a file's name must not become a command
            return cls(value)
        return cls(source, float(match["speed"] or 1), parse_channel(match["channel"]))

    def __str__(self) -> str:
        options = "" if self.channel is None else f" --channel {self.channel}"
        options += "" if self.speed == 1 else f" --speed {self.speed:g}"
        if not options:
            return self.source
        if self.is_pipe:
            return f"{self.source} {_COMMAND}{options} - |"
        return f"{_COMMAND}{options} {shlex.quote(self.source)} |"

    @property
    def is_pipe(self) -> bool:
        return self.source.endswith("|")

    def read(self) -> Recording:
        """At its original speed."""
        with ExitStack() as files:
            return self.open(files).whole()

    def open(self, files: ExitStack) -> AudioStream:
        if not self.is_pipe:
            return open_audio(self.source, self.channel, files)
        output = spooled_file(files)
        self._run_pipe(output)
        return stream_of_file(output, f"the output of '{self.source}'", self.channel, files)

    def files(self) -> list[str]:
        """The files that it reads; for a pipe, every word that may name one."""
        if self.is_pipe:
            with suppress(ValueError):
                words = _words(self.source)
                words += [word.partition("=")[2] for word in words if "=" in word]
                if words[:1] == ["cd"] and words[2:3] == ["&&"]:
                    return [os.path.join(words[1], word) for word in words[3:]]
                return words
        return [self.source]

    def starting_in(self, folder: str) -> Self:
        """The same entry, with its relative paths starting at `folder` wherever it is read."""
        if not self.is_pipe:
            return self._replace(source=os.path.join(folder, self.source))
        if any(not os.path.isabs(word) and os.path.isfile(os.path.join(folder, word)) for word in self.files()):
            return self._replace(source=f"cd {shlex.quote(folder)} && {self.source}")
        return self

    def _run_pipe(self, output: IO[bytes]) -> None:
        command = ["bash", "-o", "pipefail", "-c", self.source.removesuffix("|")]
        with tempfile.TemporaryFile() as stderr:
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as process:
                while process.stdout and (block := process.stdout.read(1 << 20)):
                    output.write(block)
                    if output.tell() > MAX_PIPE_BYTES:
                        process.kill()
                        raise UserError(f"'{self.source}' writes more than the limit of 4 GiB. Split the recording.")
            if process.returncode:
                stderr.seek(0)
                message = stderr.read()[-_STDERR_TAIL:].decode(errors="replace").strip()
                raise UserError(f"'{self.source}' exited with status {process.returncode}: {message}")


def parse_channel(text: str | None) -> Channel:
    if not text:
        return None
    if text == "mix":
        return "mix"
    if not text.isdecimal():
        raise UserError(
            f"--channel {text} is unknown. Give a number from 0, or mix (or each, to prepare or transcribe)."
        )
    return int(text)


def _unquoted(word: str) -> str:
    return shlex.split(word)[0] if _QUOTING.search(word) else word  # shlex is slow


def _words(command: str) -> list[str]:
    if not _QUOTING.search(command):
        return _PLAIN_WORDS(command)
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    return list(lexer)
