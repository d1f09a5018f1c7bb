"""Finds a subcommand's code, loading only its own module."""

from argparse import Namespace
from collections.abc import Callable
from importlib import import_module

from unstep.core.options import Options

_MODULES = {
    "history": ("log", "diff", "undo", "redo", "rewind", "review", "blame", "export"),
    "running": ("run", "bisect"),
    "upkeep": ("sessions", "store", "gc", "trust", "doctor", "acp", "completion"),
    "scoring": ("risk",),
}


def run_command(name: str, arguments: Namespace, options: Options) -> int:
    module = next(module for module, names in _MODULES.items() if name in names)
    command: Callable[[Namespace, Options], int] = getattr(import_module(f"unstep.cli.{module}"), name)
    return command(arguments, options)
