"""Builds subcommands from typed functions, so that each argument is declared once.

A function's plain parameters are positional arguments, and its keyword-only ones are --options.
"""

import argparse
import inspect
import types
from collections.abc import Callable
from typing import Any, get_args, get_origin

Handler = Callable[..., int | None]


def boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise argparse.ArgumentTypeError("expected true or false")
    return text == "true"


def add_command(commands: Any, handler: Handler, *, listed: bool) -> None:
    description = inspect.getdoc(handler) or ""
    parser = commands.add_parser(
        handler.__name__.replace("_", "-"),
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        **({"help": description.partition("\n")[0]} if listed else {}),
    )
    parser.set_defaults(handler=handler)
    for name, parameter in inspect.signature(handler).parameters.items():
        kind, settings = parameter.annotation, {}
        if get_origin(kind) is list:
            settings["nargs"] = "+" if parameter.default is parameter.empty else "*"
        if get_origin(kind) in (list, types.UnionType):
            kind = get_args(kind)[0]
        convert = boolean if kind is bool else kind
        if parameter.kind is not parameter.KEYWORD_ONLY:
            parser.add_argument(name, metavar=name.upper(), type=convert, **settings)
        else:
            required = parameter.default is parameter.empty
            default = None if required else parameter.default
            parser.add_argument(f"--{name.replace('_', '-')}", type=convert, required=required, default=default)
