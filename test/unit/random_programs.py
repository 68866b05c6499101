"""Random `pl` programs, run both as kernels and as plain Python.

As a script it runs a campaign: `python test/unit/random_programs.py COUNT [FIRST_SEED]`.
"""

import linecache
import random
import re
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

import ptoc
import ptoc.language as pl

FILE = "<random program>"

PRELUDE = """
def fresh(number):
    tile = pl.make_tile(pl.TileType([2, 8], pl.DT_INT32, valid_shape={valid}))
    pl.expands(tile, number)
    return tile

def new(number):
    return pl.struct("S", v=number, w=[3, 4])
"""

REASONS = (
    "changes its type from one round",
    "which cannot carry it here",
    "from both arms",
    "another kind of tuple or struct",
    "expected two numbers",
    "from outside a run-time loop or branch",
    "a loop may carry this tile under another name",
    "expects a tile from pto.alloc_tile",
    "NoneType",
    "not None",
    "is out of range for",
    "must not be zero",
    "division by zero",
    "negative shift count",
    "IndexError",
    "ZeroDivisionError",
)
"""Why a program may be refused. The last eight are Python's errors, met while compiling."""


class Writer:
    """Writes one program. Its numbers stay small and its floats exact, so nothing is rounded."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_tiles = self.random.random() < 0.3
        self.is_ragged = self.has_tiles and self.random.random() < 0.4
        self.has_structs = not self.has_tiles and self.random.random() < 0.3
        self.has_helper = self.in_helper = False
        self.whiles = 0

    def fill(self, *forms, depth=0):
        """One of some forms, with each `$kind` in it replaced."""
        form = self.random.choice(forms)
        return re.sub(r"\$(\w+)", lambda found: getattr(self, found[1])(depth - 1), form)

    def variable(self, depth):
        return self.random.choice("abi")

    def small(self, depth):
        return str(self.random.randint(-2, 3))

    def index(self, depth):
        return self.fill("$small", "$variable % 4", "$variable % 8 - 4", "$variable")

    def integer(self, depth):
        if depth <= 0:
            return self.fill("$variable", "$variable", "$small")
        forms = [
            *(f"($integer {sign} $integer)" for sign in "+-*&|^"),
            *(
                "($integer // $integer)",
                "($integer % 3)",
                "($integer // -2)",
                "($small % $variable)",
            ),
            *(
                "($integer << $variable % 3)",
                "($integer >> $variable)",
                "(~$variable)",
                "(-$integer)",
            ),
            *("min($integer, $integer)", "max($integer, 1, $integer)", "abs($integer)"),
            *("($integer if $truth else $integer)", "($integer or $integer)", "($truth + 0)"),
            *("($integer and $integer)", "int($real)", "x[$index, $index]", "$variable"),
            *("[$integer, 7, $integer, 2][$index]", "($integer, 5)[$truth]"),
            "sum(n * $variable for n in (1, 2))",
        ]
        if self.has_helper:
            forms += ["helper(x, y, $integer, $integer, f, p)"] * 4
        if self.has_structs and not self.in_helper:
            forms += ["$struct.v", "$struct.w[$variable % 2]", "pair[0]", "pair[1].last"] * 2
        if self.has_tiles and not self.in_helper:
            forms += ["$tile[$variable % 4 - 2, $index]", "$tile.valid_shape[1]"] * 3
        return self.fill(*forms, depth=depth)

    def real(self, depth):
        forms = "(f + $integer)", "($integer / 4)", "min(f, $integer / 2)", "abs(f)", "(0.5 - f)"
        return self.fill("f", "1.25", *forms * (depth > 0), depth=depth)

    def truth(self, depth):
        forms = ["p", "($variable < $small)", "($variable == $variable)", "($variable > $small)"]
        if depth > 0:
            forms += ["($truth and $truth)", "($truth or $truth)", "(not $integer)"]
            forms += ["($small < $integer <= $integer)", "($real < $integer)", "(p is True)"]
            forms += ["($integer in (1, $integer))", "($integer != $integer)"]
        if self.has_tiles and not self.in_helper:
            forms += ["($tile is $tile)", "(s is not t)", "($tile in [u])"]
        return self.fill(*forms, depth=depth)

    def tile(self, depth):
        return self.random.choice("stu")

    def struct(self, depth):
        return self.fill("q", "r", "ring[$variable % 3]", "ring[-1]", "pair[1].owner")

    def pair(self, depth):
        return self.fill("($variable, pl.make_tuple(last=$variable, owner=$struct))")

    def simple(self):
        forms = [
            *("$variable = $integer % 11 - 4", "$variable = $variable", "$variable += 1"),
            *("a, b = b, a", "p = $truth", "f = max(-4.0, min($real, 4.0))"),
            *("y[$small] = (y[0] * 3 + $integer) % 997", "y[$index] += 1", "$variable = $small"),
        ]
        if self.has_tiles and not self.in_helper:
            forms += ["s, t = t, s", "$tile = $tile", "s = t if $truth else u"] * 2
            forms += ["s = [s, t, u][$variable % 6 - 3]", "$tile = fresh($variable)"]
            forms += ["pl.expands($tile, $variable)", "$tile[$variable % 2, $index] = $variable"]
            if self.is_ragged:
                forms += ["pl.set_validshape($tile, [2, $variable % 7 + 2])"] * 4
            else:
                forms += ["pl.add($tile, $tile, 1)", "pl.maximum($tile, $tile, $tile)"]
        if self.has_structs and not self.in_helper:
            forms += [
                "$struct.v = $integer % 11",
                "$struct.v += 1",
                "$struct.w[$small % 2] = i",
            ] * 3
            forms += [
                "q, r = r, q",
                "q = $struct",
                "r = $struct if $truth else q",
                "p = q is r",
            ] * 2
            forms += ["pair = $pair", "pair = $pair if $truth else pair", "q = new($variable)"] * 2
        if self.random.random() < 0.02:
            forms = ["a = next(numbers)", "seen.append($small)", "a = len(seen)"]
        return self.fill(*forms, depth=self.random.choice((2, 2, 3)))

    def jump(self, in_loop):
        leave = "return $integer" if self.in_helper else "return"
        return self.fill(leave, *("break", "continue") * 2 * in_loop, depth=2)

    def block(self, depth, in_loop, most=2):
        for _ in range(self.random.randint(1, most)):
            yield from (f"    {line}" for line in self.statement(depth, in_loop))

    def statement(self, depth, in_loop):
        kind = self.random.choice(("if", "for", "for", "while", "", "") if depth else ("",))
        if not kind and self.random.random() < (0.3 if in_loop or self.in_helper else 0.05):
            yield self.fill("if $truth:", depth=2)
            yield f"    {self.jump(in_loop)}"
        elif not kind:
            yield self.simple()
        elif kind == "if":
            for head in ("if $truth:", "else:")[: self.random.randint(1, 2)]:
                yield self.fill(head, depth=2)
                yield from self.block(depth - 1, in_loop)
                if self.random.random() < 0.15:
                    yield f"    {self.jump(in_loop)}"
        elif kind == "for":
            ranges = "3", "$variable % 5", "$variable % 3, 4, 2", "2, $variable % 4 - 2, -1"
            loops = [f"pl.range({bounds})" for bounds in ranges]
            loops += ["pl.range($small, $small, $variable % 5 - 2)", "range(2)", "($variable, 3)"]
            yield f"for {self.fill('i', 'i', 'a')} in {self.fill(*loops)}:"
            yield from self.block(depth - 1, True)
        else:
            self.whiles += 1
            count = f"n{self.whiles}"
            yield self.fill(f"{count} = $variable % 2", f"{count} = abs(x[0, 0]) % 3")
            test = self.fill("True", f"{count} < 3", f"{count} < 3 and $truth", depth=2)
            yield f"while {test}:"
            yield f"    {count} += 1"
            if test == "True":
                yield f"    if {count} > 2:"
                yield f"        {self.fill('break', 'return a' if self.in_helper else 'return')}"
            yield from self.block(depth - 1, True)

    def program(self):
        lines = [PRELUDE.format(valid=[-1, -1] if self.is_ragged else None)]
        start = "    i, numbers, seen = 1, iter(range(10**6)), []"
        if self.random.random() < 0.25:
            self.in_helper = True
            lines += ["def helper(x, y, a, b, f, p):", start, *self.block(1, False)]
            lines += [self.fill(*["    return $integer"] * 30, "    pass", depth=2)]
            self.in_helper, self.has_helper = False, True
        a, b = self.random.choices(("int", "pl.DT_INT8", "pl.DT_INT32", "pl.DT_INT64"), k=2)
        f = self.random.choice(("float", "pl.DT_FP16"))
        lines += [f"def kernel(x: X, y: Y, z: X, a: {a}, b: {b}, f: {f}):", start, "    p = a < b"]
        lines += ["    s, t, u = fresh(1), fresh(2), fresh(3)"] * self.has_tiles
        if self.has_structs:
            lines += ["    q, r, ring = new(a), new(2), pl.struct_array(3, 'S', v=5, w=[1, b])"]
            lines += ["    pair = 0, pl.make_tuple(last=b, owner=r)"]
        lines += self.block(self.random.choice((1, 2, 2, 3)), False)
        if self.has_structs:
            lines += [self.fill("    y[1] += $struct.v * 13 + r.w[0] + ring[1].v * 7 + pair[0]")]
        lines += [
            self.fill("    y[3] = $variable", "    y[3] = a * 31 + i", "    y[3] = p + int(f * 4)")
        ]
        lines += ["    y[2] += b"] * self.random.randint(0, 1)
        if self.has_tiles:
            lines += [
                self.fill("    pl.store(z, s, [0, 0])\n    pl.store(z, $tile[1:, :], [2, 0])")
            ]
        return "\n".join(lines) + "\n"


class Elements:
    """A tensor or a tile, as plain Python sees it."""

    def __init__(self, data):
        self.data, self.valid_shape = data, data.shape

    def __getitem__(self, key):
        if isinstance(key, tuple) and isinstance(key[0], slice):
            part = Elements(self.data[key])
            part.valid_shape = self.valid()[key].shape
            return part
        return self.data[key].item()

    def __setitem__(self, key, number):
        self.data[key] = number

    def valid(self):
        return self.data[: self.valid_shape[0], : self.valid_shape[1]]


def _store(tensor, tile, at):
    rows, cols = tile.valid_shape
    tensor.data[at[0] : at[0] + rows, :cols] = tile.valid()


class Record:
    def __init__(self, name=None, **fields):
        vars(self).update({key: [*v] if type(v) is list else v for key, v in fields.items()})


PLAIN = SimpleNamespace(
    **{name: None for name in vars(pl) if name.startswith("DT_")},
    range=range,
    struct=Record,
    make_tuple=Record,
    struct_array=lambda size, name, **fields: [Record(**fields) for _ in range(size)],
    TileType=lambda shape, dtype, valid_shape: shape,
    make_tile=lambda shape: Elements(np.zeros(shape, np.int32)),
    set_validshape=lambda tile, shape: setattr(tile, "valid_shape", shape),
    expands=lambda tile, number: tile.valid().fill(number),
    add=lambda out, tile, number: np.add(tile.data, number, out=out.data),
    maximum=lambda out, a, b: np.maximum(a.data, b.data, out=out.data),
    store=_store,
)


def define(text, language):
    linecache.cache[FILE] = len(text), None, text.splitlines(keepends=True), FILE
    names = {"pl": language, "__name__": "program"}
    names |= {"X": pl.Tensor[[4, 8], pl.DT_INT32], "Y": pl.Tensor[[4], pl.DT_INT64]}
    exec(compile(text, FILE, "exec"), names)
    return names["kernel"]


def blank_arrays():
    return np.zeros((4, 8), np.int32), np.zeros(4, np.int64), np.zeros((4, 8), np.int32)


def outcome(run, errors, x, numbers):
    """The arrays that a run leaves, or None if it stops with one of the errors."""
    arrays = x.copy(), *blank_arrays()[1:]
    try:
        run(arrays, numbers)
    except errors as error:
        return None, error
    return [array.tolist() for array in arrays], None


def compare(seed):
    """Says how the program of a seed fared, or raises AssertionError."""
    text = Writer(seed).program()
    plain, kernel = define(text, PLAIN), pl.jit(define(text, pl))
    try:
        kernel.specialize(*blank_arrays(), 0, 0, 0.0)
    except ptoc.CompileError as error:
        reason = next((each for each in REASONS if each in error.diagnostic.message), None)
        assert reason and error.diagnostic.location.file == FILE, f"{seed}: {error}\n{text}"
        return f"refused: {reason}"
    generator, verdict = np.random.default_rng(seed), "agrees"
    for _ in range(3):
        x = generator.integers(-4, 5, (4, 8), np.int32)
        a, b, quarters = generator.integers(-4, 5, 3).tolist()
        given = x, (a, b, quarters / 4)
        wanted, raised = outcome(
            lambda arrays, numbers: plain(*map(Elements, arrays), *numbers),
            (IndexError, ZeroDivisionError, ValueError),
            *given,
        )
        got, fault = outcome(
            lambda arrays, numbers: kernel(*arrays, *numbers), ptoc.PtocError, *given
        )
        assert got == wanted, f"{seed} {given[1]}: {fault or got}\nnot {raised or wanted}\n{text}"
        verdict = "agrees, and faults where Python raises" if raised else verdict
    return verdict


def campaign(count, first=0):
    verdicts = Counter()
    for seed in range(first, first + count):
        try:
            verdicts[compare(seed)] += 1
        except Exception as error:
            verdicts["WRONG"] += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    return verdicts


if __name__ == "__main__":
    verdicts = campaign(*map(int, sys.argv[1:]))
    for verdict, count in verdicts.most_common():
        print(f"{count:6} {verdict}")
    sys.exit("WRONG" in verdicts)
