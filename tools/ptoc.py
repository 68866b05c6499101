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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            ctx.fail(f"there is no command '{args[0]}'. The commands are: {', '.join(names)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reporting():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ptoc")
def main() -> None:
    """Compile, run, check and profile PTO tile kernels.

    A kernel is a file of PTO text (.pto or .mlir), - for standard input, or file.py:kernel for one
    in Python. Start with `ptoc demo`. Each command has its own --help.
    """
