"""`ptoc ops`."""

import inspect
from collections.abc import Iterator
from itertools import groupby

import click
from xdsl.irdl import OptionalDef, VariadicDef

from ptoc.dialects import registry
from ptoc.dialects.pto.conditions import signed
from ptoc.dialects.pto.dtypes import ByArch, DType
from ptoc.dialects.pto.op import PipeOp, PTOOp, TileOp
from ptoc.target import A3, A5, Target

_PREAMBLE = """\
# Ops

`ptoc ops` prints this page from the op definitions, and `ptoc ops NAME` prints one entry. ptoc also
reads `func`, `arith`, `scf` and `cf`. [Numerics](numerics.md) says how results are computed.

Ops work on the valid region of their tiles. Operands in brackets are optional, and the compiler
supplies a `tmp` that is needed and absent. The types are those that both ptoas and the vendor's
library take; where they depend on an op's form, the list is the widest, and [the device](device.md)
has the exceptions.
"""


@click.command("ops")
@click.argument("names", metavar="[NAME]...", nargs=-1)
def command(names: tuple[str, ...]) -> None:
    """Describe PTO ops, such as tadd, or with no NAME all of them."""
    ops = {op.name: op for op in registry.pto_dialect().operations if issubclass(op, PTOOp)}
    for name in names:
        name = f"pto.{name.lower().removeprefix('pto.')}"
        if name not in ops:
            raise registry.unknown_op(name, None)
        for heading, cell in zip(_HEADINGS, _cells(ops[name]), strict=True):
            click.echo(f"{heading + ':':12}{cell.replace('`', '')}\n" if cell else "", nl=False)
    if not names:
        click.echo("\n".join(_page(list(ops.values()))))


_HEADINGS = "Op", "Meaning", "Operands", "Attributes", "Types"


def _page(ops: list[type[PTOOp]]) -> Iterator[str]:
    yield _PREAMBLE.rstrip()
    for family, members in groupby(ops, key=inspect.getmodule):
        assert family is not None
        title = family.__name__.rpartition(".")[2].replace("_", " ").capitalize()
        yield f"\n## {title}\n\n{inspect.getdoc(family)}\n"
        yield f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|"
        for op in members:
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in _cells(op)) + " |"


def _cells(op: type[PTOOp]) -> tuple[str, ...]:
    definition = op.get_irdl_definition()
    attributes = (name for name in definition.properties if name != "operandSegmentSizes")
    meaning = " ".join((op.__doc__ or "").split())
    return (
        f"`{op.name}`",
        meaning,
        _operands(op),
        ", ".join(f"`{a}`" for a in attributes),
        _types(op),
    )


def _operands(op: type[PTOOp]) -> str:
    shown = {
        name: f"[{name}]"
        if isinstance(kind, OptionalDef)
        else name + "..." * isinstance(kind, VariadicDef)
        for name, kind in op.get_irdl_definition().operands
    }
    if not issubclass(op, TileOp):
        return f"`{', '.join(shown.values())}`" if shown else ""
    groups = {
        keyword: ", ".join(shown[slot.name] for slot in op.slots() if slot.in_outs == in_outs)
        for keyword, in_outs in (("ins", False), ("outs", True))
    }
    return "`" + " ".join(f"{keyword}({names})" for keyword, names in groups.items() if names) + "`"


def _types(op: type[PTOOp]) -> str:
    allowed = getattr(op, "DTYPES", None)
    if not issubclass(op, PipeOp) or not isinstance(allowed, ByArch):
        return ""
    a3, a5 = (" ".join(_built(op, allowed, target)) for target in (A3, A5))
    return a3 if a3 == a5 else f"A3: {a3 or 'none'}; A5: {a5 or 'none'}"


def _built(op: type[PipeOp], allowed: ByArch, target: Target) -> Iterator[str]:
    """The types that both ptoas and the library take."""
    for dtype in dict.fromkeys(map(signed, DType)):
        if allowed.allows(target, dtype) and op.BUILDS.allows(target, dtype):
            yield dtype
