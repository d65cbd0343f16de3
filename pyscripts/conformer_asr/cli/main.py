"""The entry point of `conformer-asr`."""

import argparse
import errno
import io
import sys
from typing import NoReturn

from conformer_asr.base.errors import UserError
from conformer_asr.cli import (
    decode_commands,
    launch_commands,
    neural_lm_commands,
    prepare_commands,
    recipe_commands,
    score_commands,
    step_commands,
    text_commands,
    tool_commands,
    train_commands,
    user_commands,
)
from conformer_asr.cli.command import add_command
from conformer_asr.cli.orphans import end_with_the_run

_COMMAND_MODULES = (
    user_commands,
    score_commands,
    prepare_commands,
    step_commands,
    text_commands,
    neural_lm_commands,
    train_commands,
    decode_commands,
    tool_commands,
    launch_commands,
    recipe_commands,
)
_TRAIN_MODULES = (
    "PIL",
    "kaldiio",
    "matplotlib",
    "onnx",
    "pypinyin",
    "safetensors",
    "sentencepiece",
    "tensorboardX",
    "torch",
)


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # transcripts are UTF-8 in any locale, and file names stay as they are
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", line_buffering=True)
    parser = argparse.ArgumentParser(
        prog="conformer-asr",
        description="Conformer speech recognition. The scripts in a recipe's steps/ call further commands.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        for handler in module.COMMANDS:
            add_command(commands, handler, listed=module is user_commands or handler in score_commands.LISTED)
    arguments = vars(parser.parse_args())
    end_with_the_run()
    try:
        sys.exit(arguments.pop("handler")(**arguments))
    except UserError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_MODULES:
            raise
        message = f"This needs {error.name}, from the [train] extra. Run ./run.sh --setup-only true in a recipe folder."
    except BrokenPipeError:
        sys.stdout = io.StringIO()  # the reader has gone, as after `| head`
        sys.exit(141)
    except OSError as error:
        advice = " Free some space, and run the same command again." if error.errno == errno.ENOSPC else ""
        message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part) + "." + advice
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(f"Error: {message}")
