"""Reads PyPTO's kernels, so that reports speak of the user's Python and not of the text."""

import linecache
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import scf

from ptoc.diagnostics import Diagnostic, Location, Unsupported
from ptoc.dialects.asm.locations import locate, location_of
from ptoc.dialects.asm.reader import PTOParser
from ptoc.dialects.module import Module, functions
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.views import MakeTensorViewOp
from ptoc.dialects.verifier import verify

_ADDED_TO_NAMES = re.compile(r"(?<=[^\W_])(_inline\d+|__)\w*")

Loops = Mapping[str, Sequence[Location | None]]


def user_name(name: str) -> str:
    """Without what PyPTO's passes have added."""
    return _ADDED_TO_NAMES.sub("", name)


def read_kernel(
    text: str, file: str, arch: str | None = None, loops: Loops | None = None
) -> Module:
    module = PTOParser(text, arch, file).module(Module)
    verify(module)
    for op in module.walk():
        if (place := location_of(op)) and place.name:
            locate(op, place._replace(name=user_name(place.name)))
        if isinstance(op, MakeTensorViewOp) and op.result.type.dtype is DType.F4E2M1X2:
            message = "PyPTO counts 4-bit values in GM singly, and ptoas 0.80 and ptoc in pairs"
            raise Unsupported(place, message)
    for function in functions(module) if loops else ():
        found = [op for op in function.walk() if isinstance(op, scf.ForOp | scf.WhileOp)]
        places = (loops or {}).get(function.sym_name.data, ())
        for loop, place in zip(found, places, strict=True) if len(found) == len(places) else ():
            if place:
                locate(loop, place)
    return module


def with_source(report: Diagnostic) -> Diagnostic:
    """The text names lines of Python, but does not hold them."""
    place = report.location
    if place and not place.text:
        place = place._replace(text=linecache.getline(place.file, place.line).rstrip())
    return replace(report, location=place, notes=list(map(with_source, report.notes)))
