"""The `ptoc` command."""

import importlib
import pkgutil
from typing import Any

import click

from ptoc.tools import commands
from ptoc.tools.files import reporting


class Commands(click.Group):
    """Each module of `commands` is one. It is imported only when needed, for a quick start."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ptoc")
def main() -> None:
    """Compile, run, check and profile PTO tile kernels.

    FILE is PTO text (.pto or .mlir), - for standard input, or file.py:kernel.
    """
