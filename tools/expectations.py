"""`--verify-diagnostics`: matches diagnostics with `// expected-error {{text}}` comments."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoc.diagnostics import Diagnostic, Location

_EXPECTED = re.compile(
    r"//\s*expected-(error|note|remark)\s*(?:@([+-]\d{1,6}|above|below))?\s*\{\{(.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int
    text: str


def _expectations(text: str) -> Iterator[_Expectation]:
    found = {n: m for n, line in enumerate(text.split("\n"), 1) if (m := _EXPECTED.search(line))}
    for number, match in found.items():
        severity, where, message = match.groups()
        if step := {"above": -1, "below": 1}.get(where):
            while number in found and (number := number + step) in found:
                pass
        yield _Expectation(severity, number + (0 if step else int(where or 0)), message)


def mismatches(text: str, file: str, diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """Each error that was not expected, and each expectation that was not met."""
    waiting = list(_expectations(text))
    for diagnostic in (part for whole in diagnostics for part in (whole, *whole.notes)):
        line = diagnostic.location.line if diagnostic.location else 0
        for expected in waiting:
            if expected[:2] == (diagnostic.severity, line) and expected.text in diagnostic.message:
                waiting.remove(expected)
                break
        else:
            if diagnostic.severity == "error":
                yield Diagnostic(diagnostic.location, f"unexpected error: {diagnostic.message}")
    for severity, line, message in waiting:
        yield Diagnostic(
            Location(file, line, 1), f'expected {severity} "{message}" was not produced'
        )
