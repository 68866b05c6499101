"""Printing from a kernel, and stopping it."""

from enum import StrEnum
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import irdl_attr_definition, operand_def, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.op import NUMBER, PipeOp, TileOp, TileValue
from ptoc.dialects.pto.ops.indexed import check_table, gm_scratch, reads_tile_or_window
from ptoc.dialects.pto.ops.transfer import STORED_SPACES
from ptoc.dialects.pto.rules import dtype_in, require
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import Pipe, Space, Target


class PrintFormat(StrEnum):
    DEFAULT = "width8_precision4"
    COARSE = "width8_precision2"
    FINE = "width10_precision6"


@irdl_attr_definition
class PrintFormatAttr(SpacedEnum[PrintFormat]):
    name = "pto.print_format"


class TPrintOp(TileOp):
    """Prints the valid region of a tile, or a window. Tiles outside vec need scratch in GM."""

    name = "pto.tprint"

    src = reads_tile_or_window()
    staging = gm_scratch()
    format = opt_prop_def(PrintFormatAttr, prop_name="printFormat")

    DTYPES: ClassVar = by_arch("i8 i16 i32 f16 f32")

    @property
    def depends_on_block_order(self) -> bool:
        return True

    @property
    def drains_core(self) -> bool:
        return True

    def pipe(self, target: Target) -> Pipe:
        """ptoas orders a tile's print on V. A window is read through the scalar cache."""
        return Pipe.V if isinstance(self.src.type, TileBufType) else Pipe.S

    def check(self, target: Target) -> None:
        tile = self.src.type
        if not isinstance(tile, TileBufType):
            require(self.staging is None, "takes no scratch to print a window")
            return
        dtype_in(self.DTYPES, target, src=cast(TileValue, self.src))
        if self.staging is None:
            require(tile.space is Space.VEC, f"needs scratch in GM to print {tile.space}")
            return
        spaces = STORED_SPACES[target]
        require(tile.space in spaces, f"cannot print a tile in {tile.space} on {target}")
        check_table(tile.dtype, tmp=self.staging)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ins, _ = syntax.parse_group(parser, "ins")
        return cls.of(ins, [], parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.print_group(printer, "ins", self.operands)
        printer.print_op_attributes(self.entries())


class PrintOp(PipeOp):
    """Prints a scalar through a format in the style of C's printf."""

    name = "pto.print"

    scalar = operand_def(NUMBER)
    format = prop_def(StringAttr)

    PIPE: ClassVar = Pipe.S

    assembly_format = "`ins` `(` $format `,` $scalar `:` type($scalar) `)` attr-dict"

    @property
    def depends_on_block_order(self) -> bool:
        return True


PrintingOp = PrintOp | TPrintOp


class TrapOp(PipeOp):
    """Stops the kernel with an error."""

    name = "pto.trap"

    PIPE: ClassVar = Pipe.S

    assembly_format = "attr-dict"
