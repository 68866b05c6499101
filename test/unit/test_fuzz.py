"""Mutants of the project's own kernels are compiled or refused, and never crash or hang.

For a long run: python test/unit/test_fuzz.py COUNT [FIRST [FOLDER...]]. Mutant N is the same in
each run. The folders hold further kernels, such as ptoas's tests, to bring in the rarer ops.
"""

import random
import re
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from xdsl.printer import Printer

import ptoc
from ptoc.checking import check as verdict_of
from ptoc.dialects.entries import kernels
from ptoc.dialects.registry import context
from ptoc.interp.machine.values import NUMPY_TYPES

ROOT = Path(__file__).parents[2]
SECONDS = 10
TOKEN = re.compile(r'[%!#@^]?[A-Za-z_][\w.]*|%\d+|\d+(?:\.\d+)?|"[^"\n]*"|->|\S')
EXTREMES = [0, 1, 2, 3, 7, 8, 16, 31, 32, 64, 255, 4096, 65536, -1, -8, 2**31, 2**63 - 1, 10**30]
NUMBER = re.compile(r"(?:(?<=x)|(?<![\w.%]))\d+")
KINDS = [
    re.compile(pattern)
    for pattern in (
        r"%[\w.]+",
        r"![\w]+\b(?!\.)",
        r"(?:(?<=x)|\b)(?:[su]?i\d+|b?f\d+|index)\b",
        r"\b(?:vec|mat|left|right|acc|bias|scaling|gm)\b",
        r"\bPIPE_\w+",
        r"\bEVENT_ID\d",
        r"\barith\.\w+",
        r"\b(?:scf|cf|func)\.\w+",
        r"\^\w+",
        r"(?<![!#])\bpto\.\w+",
        r"@\w+",
        r"!pto\.\w+<[^<>]*>",
        r"#pto[.<][^>]*>",
    )
]


MORE_FOLDERS = []


def shortest_with_each_op():
    paths = sorted(path for folder in MORE_FOLDERS for path in Path(folder).rglob("*.pto"))
    texts = [re.sub(r"\s*//.*", "", path.read_text("utf-8")).strip() for path in paths]
    examples = defaultdict(list)
    for text in sorted(texts, key=len):
        for name in dict.fromkeys(re.findall(r"(?<![!#])\bpto\.[\w.]+", text)):
            examples[name].append(text)
    return [text for each in examples.values() for text in each[:4]]


@cache
def seeds():
    """Each module of the lit tests and kernels, and the generic form of the valid ones."""
    texts = shortest_with_each_op()
    for folder in ("test/lit", "ptoc/kernels", "examples"):
        for path in sorted((ROOT / folder).rglob("*.mlir")):
            chunks = path.read_text("utf-8").split("// -----")
            texts += [re.sub(r"\s*//.*", "", chunk).strip() for chunk in chunks]
    weights = {}
    for text in filter(None, texts):
        # Short texts are cheap, and valid ones reach the passes.
        weights[text] = 1 / max(len(text), 1000)
        with suppress(ptoc.PtocError):
            generic = StringIO()
            Printer(generic, print_generic_format=True).print_op(ptoc.parse(text))
            weights[generic.getvalue()] = weights[text] * 2
            weights[text] *= 4
    return list(weights), list(weights.values())


@cache
def vocabulary(pattern):
    words = {word for text in seeds()[0] for word in pattern.findall(text)}
    return sorted(words | set(pattern.findall(" ".join(op.name for op in context().loaded_ops))))


def replace(rng, text, pattern, word):
    """Replaces one match, or now and then every match that is spelt like it."""
    if not (matches := list(pattern.finditer(text))):
        return text
    match = rng.choice(matches)
    if rng.random() < 0.3:
        return pattern.sub(lambda other: word if other[0] == match[0] else other[0], text)
    return text[: match.start()] + word + text[match.end() :]


def change_number(rng, text):
    return replace(rng, text, NUMBER, str(rng.choice(EXTREMES)))


def change_word(rng, text):
    kind = rng.choice([kind for kind in KINDS if kind.search(text)] or KINDS)
    words = kind.findall(text) if rng.random() < 0.6 else []
    return replace(rng, text, kind, rng.choice(words or vocabulary(kind)))


def change_token(rng, text):
    words = ["", rng.choice(vocabulary(TOKEN)), rng.choice('?-"<>{}()[]:,=\0\ufffd中²')]
    return replace(rng, text, TOKEN, rng.choice(words))


def move_line(rng, text):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    line = lines.pop(at) if rng.random() < 0.7 else lines[at]
    if rng.random() < 0.7:
        lines.insert(max(0, at + rng.randint(-4, 4)), line)
    return "\n".join(lines)


def wrap_lines(rng, text):
    lines = text.split("\n")
    at, n, truth = (
        rng.randrange(len(lines)),
        f"%n{rng.getrandbits(16)}",
        rng.choice(["true", "false"]),
    )
    opening, closing = rng.choice(
        [
            (f"scf.for {n}.i = {n}.0 to {n} step {n}.1 {{", "}"),
            (f"scf.if {n}.c {{", "}"),
            (f"scf.if {n}.c {{}} else {{", "}"),
            (f"scf.while : () -> () {{ scf.condition({n}.c) }} do {{", "scf.yield }"),
            ("scf.execute_region {", "scf.yield }"),
            ("pto.section.vector {", "}"),
        ]
    )
    constants = {n: rng.choice(EXTREMES), f"{n}.0": 0, f"{n}.1": rng.choice([1, 1, 1, 2, 0, -1])}
    before = [f"{name} = arith.constant {value} : index" for name, value in constants.items()]
    body = slice(at, at + rng.randint(1, 4))
    lines[body] = [*before, f"{n}.c = arith.constant {truth}", opening, *lines[body], closing]
    return "\n".join(lines)


def change_item(rng, text):
    """Drops or repeats an item of a list; in the generic form, an operand along with its type."""
    items = list(re.finditer(r"(?<=[(\[{,])(?:[^,()\[\]{}<\n]|<[^<>]*>)++,?", text))
    calls = list(re.finditer(r'"\((%[\w.]+)(?:, )?(.* : \()((?:[^,()<]|<[^<>]*>)+)(?:, )?', text))
    if calls and rng.random() < 0.5:
        match = rng.choice(calls)
        new = match.expand(rng.choice([r'"(\2', r'"(\1, \1, \2\3, \3, '])).replace(", )", ")")
        new = new.removesuffix(", ") if text[match.end() :].startswith(")") else new
    elif items:
        match = rng.choice(items)
        new = rng.choice(["", f"{match[0].rstrip(',')}, {match[0]}"])
    else:
        return text
    return text[: match.start()] + new + text[match.end() :]


def cut(rng, text):
    start = rng.randint(0, len(text))
    return text[:start] + text[start + rng.choice([1, 3, 20, len(text)]) :]


MUTATIONS = {
    change_number: 6,
    change_word: 8,
    change_token: 4,
    change_item: 3,
    move_line: 4,
    wrap_lines: 3,
    cut: 1,
}


def mutant(number):
    """The text, and the options to compile it with."""
    rng = random.Random(number)
    (text,) = rng.choices(*seeds())
    for mutate in rng.choices([*MUTATIONS], [*MUTATIONS.values()], k=rng.choice([1, 1, 1, 2, 3])):
        text = mutate(rng, text)
    arch, mode = rng.choice([None, None, None, "a5"]), rng.choice([None, None, "auto", "manual"])
    return text, {"arch": arch, "mode": mode, "replan": rng.random() < 0.2}


def argument(parameter):
    dtype = getattr(parameter.type, "dtype", None)
    return 8 if dtype is None else np.ones(1 << 16, NUMPY_TYPES[dtype])


def give_up(share):
    """A run that lasts until its first report of progress is long, and need not end."""
    raise TimeoutError


def exercise(text, arch, mode, replan):
    """Takes a text as far as it goes, and names the last stage that it passed."""

    def check_round_trip(module):
        printed = str(module)
        try:
            assert str(ptoc.parse(printed)) == printed
        except ptoc.PtocError as error:
            raise AssertionError(f"ptoc refuses its own output: {error}") from None

    stage = "refused"
    try:
        module = ptoc.parse(text, arch)
        stage = "parsed"
        check_round_trip(module)
        kernel = ptoc.compile(module, mode=mode, replan=replan)
        stage = "compiled"
        check_round_trip(kernel.module)
        with redirect_stdout(StringIO()):
            for function in kernels(kernel.module):
                str(verdict_of(function, {}, 2, steps=200))
            stage = "checked"
            with suppress(TimeoutError):
                kernel[2](*map(argument, kernel.function.args), progress=give_up)
        return "ran"
    except ptoc.PtocError as error:
        assert error.diagnostic.location, f"no place is given: {error}"
        assert "error: " in str(error)
        return stage


@contextmanager
def deadline():
    def expire(*_):
        raise AssertionError(f"still running after {SECONDS} s of CPU time")

    previous = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@pytest.mark.filterwarnings("error")
def test_mutants_are_compiled_or_refused():
    stages = Counter()
    for number in range(600):
        text, options = mutant(number)
        try:
            with deadline():
                stages[exercise(text, **options)] += 1
        except Exception as error:
            error.add_note(f"mutant {number}, with {options}:\n{text}")
            raise
    assert min(stages["refused"], stages["checked"], stages["ran"]) > 10


def main(count, first=0):
    """Reports each kind of crash once, and keeps the mutant that shows it."""
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    stages, crashes = Counter(), Counter()
    for number in range(first, first + count):
        text, options = mutant(number)
        try:
            with deadline():
                stages[exercise(text, **options)] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[2:]
            cause = re.sub(r"[%!@]\S+|\d+", "", str(error))[:80] if len(frames) < 2 else ""
            kind = (type(error), cause, *((f.filename, f.lineno) for f in frames[-2:]))
            if not crashes[kind]:
                with tempfile.NamedTemporaryFile("w", suffix=".mlir", delete=False) as kept:
                    kept.write(text)
                print(f"mutant {number}, with {options}, is in {kept.name}")
                traceback.print_exc(-4, sys.stdout, chain=False)
            crashes[kind] += 1
    print(f"{count} mutants: {dict(stages)}; {crashes.total()} crashes of {len(crashes)} kinds")
    return bool(crashes)


if __name__ == "__main__":
    MORE_FOLDERS += sys.argv[3:]
    sys.exit(main(*map(int, sys.argv[1:3])))
