"""Reads PTO text into a verified module."""

from ptoc.dialects.asm.reader import PTOParser
from ptoc.dialects.module import Module
from ptoc.dialects.verifier import verify


def parse(text: str, arch: str | None = None, file: str = "<kernel>") -> Module:
    """Parses and verifies a module for `arch`, else for its `pto.target_arch`, else for A3."""
    parser = PTOParser(text.removeprefix("\ufeff"), arch, file)
    module = parser.module(Module)
    verify(module, parser.written_at.get)
    return module
