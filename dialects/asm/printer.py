"""Prints what ptoas 0.80 reads."""

from collections.abc import Mapping
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.dialects.scf import ExecuteRegionOp, WhileOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ptoc.dialects import axes, provenance
from ptoc.dialects.asm.internals import NamingPrinter
from ptoc.dialects.pto import lifetimes
from ptoc.dialects.pto.op import PTOOp
from ptoc.dialects.pto.types import PTOType

_HIDDEN = *lifetimes.MARKS, *provenance.MARKS, *axes.MARKS


class PTOPrinter(NamingPrinter):
    def __init__(self, stream: IO[str], *, print_debuginfo: bool = False) -> None:
        super().__init__(stream, print_debuginfo=print_debuginfo)

    def print_op(self, op: Operation) -> None:
        if isinstance(op, ModuleOp | ReturnOp):
            # MLIR writes these without their dialect.
            self.print_string(op.name.partition(".")[2])
            op.print(self)
        else:
            self.print_generic_format = isinstance(op, PTOOp) and not op.has_custom_syntax
            super().print_op(op)

    def print_operation_type(self, op: Operation) -> None:
        if isinstance(op, WhileOp):
            # xDSL would add the op's location here, before its regions, as well as after them.
            self.print_function_type(op.operand_types, op.result_types)
        else:
            super().print_operation_type(op)

    def print_op_attributes(self, attributes: Mapping[str, Attribute], **options: Any) -> bool:
        return super().print_op_attributes(self._shown(attributes), **options)

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        # Some ops of `scf` print their attributes with this.
        if (shown := self._shown(attr_dict)) or not attr_dict:
            super().print_attr_dict(shown)

    def _shown(self, attributes: Mapping[str, Attribute]) -> Mapping[str, Attribute]:
        if not attributes or self.print_debuginfo:
            return attributes
        return {key: value for key, value in attributes.items() if key not in _HIDDEN}

    def print_block(
        self, block: Block, print_block_args: bool = True, print_block_terminator: bool = True
    ) -> None:
        # xDSL leaves this terminator out, though neither it nor MLIR can read the result.
        required = isinstance(block.parent_op(), ExecuteRegionOp)
        super().print_block(block, print_block_args, print_block_terminator or required)

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, PTOType):
            self.print_string(attribute.spelling)
        else:
            super().print_attribute(attribute)

    def print_ssa_value(self, value: SSAValue) -> str:
        # Names keep their suffixes here, so a made-up `%tile_1` may meet the author's own.
        if value not in self.printed_names and (hint := value.name_hint):
            taken, name = self.ssa_names, hint
            while name in taken:
                taken[hint] += 1
                name = f"{hint}_{taken[hint]}"
            taken[name] = 0
            self.printed_names[value] = name
        return super().print_ssa_value(value)
