"""Refuses a long text that is past a limit, in a small part of the time that parsing would take.

It only ever counts too few, so the parser, which has the last word, applies the limits again.
"""

import math
import re

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm import limits
from ptoc.dialects.asm.locations import Lines

_NAME = r"[\w$.-]++"
_MARKS = {
    "op": r'(?:[a-z]++\.[\w.]++(?!\s*+[=,}])|"[a-z]++\.[\w.]++"(?=\([%)])|return\b(?!\s*+[=,}])'
    r"|call(?=\s++@)|module(?=\s*+[{@]|\s++attributes))",
    "alias": rf"[!#]{_NAME}(?=\s*+=)",
    "block": rf"\^{_NAME}(?=(?:\([^()^]*+\))?+\s*+:)",
    "dense": r"dense(?=<[^<>]*+>\s*+:\s*+\w++<(?P<shape>(?:\d{1,19}x)++))",
    "integer": r"[su]?i(?P<bits>\d{3,19})\b(?!\s*+[=,}])",
    "type": r"!pto\.\w++(?=<(?P<body>[^<>]*+))",
}
_STRING, _COMMENT = r'"(?:[^"\\\n]++|\\.)*+"?', r"//.*+"
_NEXT = re.compile(
    # Most of a kernel is passed over here. The bound lets the loop see a long list part-way.
    rf'(?:[^\w$.!#%@^"/{{}}-]{{1,999}}+|[%@]{_NAME}|!pto\.\w++<[^<>"/]{{0,999}}+>'
    rf"|(?!{re.sub(r'[?]P<[a-z]+>', '?:', '|'.join(_MARKS.values()))})[!#^]?{_NAME}){{0,999}}+"
    rf"(?P<mark>{'|'.join(f'(?P<{kind}>{mark})' for kind, mark in _MARKS.items())}"
    rf"|(?P<prose>{_STRING}|{_COMMENT})|{_NAME}|.|)",
    re.ASCII,
)


def screen(text: str, lines: Lines) -> None:
    if len(text) > limits.MAX_CHARACTERS or text.count("\n") > limits.MAX_LINES:
        most = f"{limits.MAX_CHARACTERS:,} characters and {limits.MAX_LINES:,} lines"
        raise CompileError(lines.place(0), f"a module has at most {most}")
    # A shorter text cannot hold too long an op, and the parser soon finds what else it holds.
    if len(text) > limits.MAX_OP_CHARACTERS and (excess := _first_excess(text)):
        raise CompileError(lines.place(excess[0]), excess[1])


def _first_excess(text: str) -> tuple[int, str] | None:
    """Where the text passes a limit, and which."""
    ops = aliases = length = statement = 0
    regions = [[0, 0]]  # For each open brace: where it is, and the blocks so far.
    for match in _NEXT.finditer(text):
        at = match.start("mark")
        start, end = match.start(), at if match["prose"] else match.end()
        length += end - start - text.count(" ", start, end) - text.count("\n", start, end)
        if length > limits.MAX_OP_CHARACTERS:
            most = f"{limits.MAX_OP_CHARACTERS:,} characters"
            return statement, f"an op or an alias has at most {most}"
        if match["op"]:
            ops, length, statement = ops + 1, 0, at
            if ops > limits.MAX_OPS:
                return at, limits.too_many("ops")
            if len(regions) > limits.MAX_NESTING + 1:
                return regions[limits.MAX_NESTING + 1][0], limits.TOO_DEEP
        elif match["mark"] == "{":
            regions.append([at, 0])
        elif match["mark"] == "}" and len(regions) > 1:
            regions.pop()
        elif match["alias"] and len(regions) == 1:
            aliases, length, statement = aliases + 1, 0, at
            if aliases > limits.MAX_OPS:
                return at, limits.too_many("aliases")
        elif match["block"]:
            regions[-1][1] += 1
            if regions[-1][1] > limits.MAX_BLOCKS_IN_REGION:
                return regions[-1][0], limits.TOO_MANY_BLOCKS
        elif match["dense"]:
            if math.prod(map(int, match["shape"].split("x", 64)[:-1])) > limits.MAX_DENSE_ELEMENTS:
                return at, limits.TOO_DENSE
        elif match["integer"] and int(match["bits"]) > limits.MAX_INTEGER_BITS:
            return at, limits.TOO_WIDE
        elif match["type"] and len(match["body"]) > limits.MAX_TYPE_CHARACTERS:
            return match.end(), limits.TYPE_TOO_LONG
    return None
