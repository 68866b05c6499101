"""ptoc under the command line of `ptoas`, as far as PyPTO uses it."""

import click

from ptoc.pypto.kernel_text import read_kernel
from ptoc.pypto.stand_in import assemble
from ptoc.tools import options
from ptoc.tools.files import check_output, read_source, reporting, write_files


@click.command("ptoas")
@options.file
@options.output
@click.option("--pto-arch", type=click.Choice(["a3", "a5"]))
@click.option("--enable-insert-sync", is_flag=True, help="Compile in auto mode.")
@click.option("--no-check", is_flag=True, envvar="PTOC_NO_CHECK", help="Compile a faulty kernel.")
@click.option(
    "--pto-level",
    type=click.Choice(["level2", "level3"]),
    expose_value=False,
    help="Has no effect: the text says whether its tiles are placed.",
)
@click.option("--mlir-print-ir-after-all", is_flag=True, expose_value=False, hidden=True)
@click.option("--mlir-print-ir-module-scope", is_flag=True, expose_value=False, hidden=True)
@click.option("--mlir-print-ir-tree-dir", expose_value=False, hidden=True)
def main(
    file: str, output: str, pto_arch: str | None, enable_insert_sync: bool, no_check: bool
) -> None:
    """Compile and check PTO text with ptoc, and make C++ of the result with ptoas."""
    with reporting():
        check_output(output, file)
        text, name = read_source(file)
        cpp, warnings = assemble(
            read_kernel(text, name, pto_arch), enable_insert_sync, not no_check
        )
        for warning in warnings:
            click.echo(warning, err=True)
        write_files({output: cpp})


if __name__ == "__main__":
    main()
