"""Limits on the text of a module, so that a small file cannot take much time or memory."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from xdsl.context import Context
from xdsl.ir import Region, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRLexer

from ptoc.dialects.asm.internals import HookedParser, Scopes

MAX_CHARACTERS = 1 << 26
MAX_LINES = 2_000_000
MAX_OPS = 200_000
MAX_NESTING = 64
"""Regions and calls within each other; also brackets in what an alias stands for."""
MAX_BLOCKS_IN_REGION = 1000
MAX_ALIAS_CHARACTERS = 1 << 16
MAX_TYPE_CHARACTERS = 1 << 12
MAX_DENSE_ELEMENTS = 1 << 12
MAX_INTEGER_BITS = 128
MAX_OP_CHARACTERS = 1 << 17
"""Also in an alias. Regions, strings, comments and spaces do not count. It bounds every list."""

TOO_DEEP = f"regions are nested more than {MAX_NESTING} deep"
TOO_MANY_BLOCKS = f"a region holds at most {MAX_BLOCKS_IN_REGION:,} blocks"
TOO_DENSE = f"a dense constant holds at most {MAX_DENSE_ELEMENTS:,} elements"
TOO_WIDE = f"an integer has 1 to {MAX_INTEGER_BITS} bits"
TYPE_TOO_LONG = f"a type has at most {MAX_TYPE_CHARACTERS:,} characters"

_ALIAS = re.compile(r"[!#][\w$.-]+")
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|->|([(\[{<])|([)\]}>])')


def too_many(things: str) -> str:
    return f"a module holds at most {MAX_OPS:,} {things}"


class BoundedParser(HookedParser):
    def __init__(self, ctx: Context, lexer: MLIRLexer) -> None:
        super().__init__(ctx, lexer)
        self.ssa_values = self._scopes = Scopes()
        self._depth = self._ops = 0
        self._alias_lengths = dict[str, int]()

    def count_op(self) -> None:
        self._ops += 1
        if self._ops > MAX_OPS:
            self.raise_error(too_many("ops"))

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        start, outer = self.pos, len(self._scopes)
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(TOO_DEEP)
        region = super().parse_optional_region(arguments)
        if region is not None and len(region.blocks) > MAX_BLOCKS_IN_REGION:
            self.raise_error(TOO_MANY_BLOCKS, start)
        self._depth -= 1
        self._scopes.forget_all_but(outer)
        return region

    def parse_alias_def(self) -> None:
        # Aliases that are built from aliases can double with each line.
        name = self.token
        if len(self.attribute_aliases) >= MAX_OPS:
            self.raise_error(too_many("aliases"))
        super().parse_alias_def()
        written = self.lexer.input.content[name.span.end : self.pos]
        if written.lstrip("= \t").startswith("loc("):
            return
        borrowed = sum(self._alias_lengths.get(other, 0) for other in _ALIAS.findall(written))
        if borrowed > MAX_ALIAS_CHARACTERS:
            limit = f"{MAX_ALIAS_CHARACTERS:,} characters"
            self.raise_error(f"the aliases within {name.text} come to over {limit}", name.span)
        spelt = str(self.attribute_aliases[name.text])
        steps = (bool(opens) - bool(closes) for opens, closes in _BRACKET.findall(spelt))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            self.raise_error(f"{name.text} is nested more than {MAX_NESTING} deep", name.span)
        self._alias_lengths[name.text] = len(spelt)

    def parse_dense_literal_type(self) -> Any:
        # xDSL repeats a splat for each element.
        start, type = self.pos, super().parse_dense_literal_type()
        if math.prod(type.get_shape()) > MAX_DENSE_ELEMENTS:
            self.raise_error(TOO_DENSE, start)
        return type

    def parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, type = self.pos, super().parse_optional_integer_or_float_type()
        if not 1 <= getattr(type, "bitwidth", 1) <= MAX_INTEGER_BITS:
            self.raise_error(TOO_WIDE, start)
        return type
