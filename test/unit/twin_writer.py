"""Writes an auto-mode kernel, and with it a plain NumPy program that does the same in order.

Every statement is emitted twice: as a line of PTO, and as a Python function of an environment that
maps SSA names to numbers and array views. The second form owes nothing to ptoc.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

BANDS = 12
"""Each array holds this many tiles, one under another, for each block."""

SHAPES = [(16, 32), (16, 64), (32, 64), (64, 64), (64, 128), (64, 192)]
INTEGER = {"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__, "remui": int.__mod__}
UB_BYTES = 184 * 1024


@dataclass(frozen=True)
class Tile:
    name: str
    shape: tuple[int, int]
    roots: frozenset
    """The allocations that it may be part of. Placed tiles at one address have the same."""
    part: tuple | None = None
    """Which rectangle or slot of the root it is, if not the whole."""

    @property
    def type(self):
        return "!pto.tile_buf<vec, {}x{}xf32>".format(*self.shape)


class TwinWriter:
    """`@kernel(%x, %buffer, %out, %n, %m)`: x is only read; n and m are small run-time numbers."""

    def __init__(self, random, placed=False):
        self.random, self.placed = random, placed
        self.shape = random.choice(SHAPES)
        self.lines, self.steps, self.constants = [], [], {}
        self.names = count()
        self.tiles, self.defined, self.indices = [], set(), []
        self.depth = 0

    # The two forms.

    @property
    def text(self):
        rows, cols = self.shape
        head = [f"%size = arith.constant {BANDS * rows * cols} : index"]
        head += [
            "%block64 = pto.get_block_idx",
            "%block = arith.index_cast %block64 : i64 to index",
        ]
        head += ["%start = arith.muli %block, %size : index"]
        height, width, one = self.index(BANDS * rows), self.index(cols), self.index(1)
        for name in ("x", "buffer", "out"):
            head += [
                f"%{name}.own = pto.addptr %{name}, %start : !pto.ptr<f32> -> !pto.ptr<f32>",
                f"%{name}.view = pto.make_tensor_view %{name}.own, shape = [{height}, {width}], "
                f"strides = [{width}, {one}] : !pto.tensor_view<?x?xf32>",
            ]
        constants = [f"{n} = arith.constant {v} : {t}" for (v, t), n in self.constants.items()]
        pointers = ", ".join(f"%{name}: !pto.ptr<f32>" for name in ("x", "buffer", "out"))
        signature = f"func.func @kernel({pointers}, %n: index, %m: index) {{"
        return "\n".join([signature, *constants, *head, *self.lines, "return", "}"])

    def arrays(self, blocks):
        shape = 3, blocks, BANDS * self.shape[0], self.shape[1]
        return list(np.random.default_rng(0).integers(-99, 100, shape).astype(np.float32))

    def run(self, x, buffer, out, n, m):
        for block in range(len(x)):
            env = {name: value for (value, _), name in self.constants.items()}
            env |= {"x": x[block], "buffer": buffer[block], "out": out[block]}
            env |= {"%n": n, "%m": m, "%block": block, "memory": {}}
            with np.errstate(all="ignore"):
                execute(self.steps, env)

    def emit(self, line, step):
        self.lines.append("  " * self.depth + line)
        self.steps.append(step)

    def define(self, stem, line, function):
        name = f"%{stem}{next(self.names)}"
        self.emit(f"{name} = {line}", lambda env: env.__setitem__(name, function(env)))
        return name

    def assign(self, line, tile, function):
        self.emit(line, lambda env: np.copyto(env[tile.name], function(env)))
        if tile.part is None and len(tile.roots) == 1:
            self.defined |= tile.roots

    @contextmanager
    def region(self):
        """Yields the list of the steps emitted inside it."""
        saved = self.steps, self.tiles, self.defined, self.indices
        self.steps, self.tiles, self.defined, self.indices = [], *(s.copy() for s in saved[1:])
        self.depth += 1
        yield self.steps
        self.depth -= 1
        self.steps, self.tiles, self.defined, self.indices = saved

    # Scalars.

    def index(self, value, type="index"):
        return self.constants.setdefault((value, type), f"%k{len(self.constants)}")

    def integer(self, kind, a, b):
        a, b = (self.index(v) if isinstance(v, int) else v for v in (a, b))
        line = f"arith.{kind} {a}, {b} : index"
        return self.define("v", line, lambda env: INTEGER[kind](env[a], env[b]))

    def band(self):
        """The number of a band of an array: fixed, or moving with a loop."""
        if not self.indices or self.chance(0.2):
            return self.index(self.random.randrange(BANDS))
        moving = self.random.choice(self.indices[-2:])
        band = self.integer("addi", moving, self.random.choice([0, 0, 0, 1, 2]))
        if self.chance(0.15):
            other = self.integer("muli", self.random.choice(self.indices), 3)
            band = self.integer("remui", self.integer("addi", band, other), BANDS)
        return band

    def condition(self):
        subject = self.random.choice(["%n", "%m", "%block", *self.indices * 3])
        if self.chance(0.4):
            subject = self.integer("remui", subject, 2)
        predicate, bound = (
            self.random.choice(["eq", "eq", "ne", "sgt"]),
            self.random.choice([0, 0, 1]),
        )
        test = {"eq": int.__eq__, "ne": int.__ne__, "sgt": int.__gt__}[predicate]
        line = f"arith.cmpi {predicate}, {subject}, {self.index(bound)} : index"
        return self.define("c", line, lambda env: test(env[subject], bound))

    def chance(self, probability):
        return self.random.random() < probability

    # Tiles.

    def allocate(self, shape=None):
        shape = shape or self.shape
        size = 4 * self.shape[0] * self.shape[1]
        root, address = f"root{next(self.names)}", ""
        if self.placed:
            root = self.random.randrange(min(UB_BYTES // size, 6))
            address = f"addr = {self.index(root * size, 'i64')} "
        tile = Tile("", shape, frozenset([root]))

        def memory(env):
            fresh = np.full(size // 4, np.nan, np.float32)
            return env["memory"].setdefault(root, fresh) if self.placed else fresh

        line = f"pto.alloc_tile {address}: {tile.type}"
        name = self.define("t", line, lambda env: memory(env).reshape(shape))
        if shape == self.shape:
            self.tiles.append(replace(tile, name=name))
        return replace(tile, name=name)

    def readable(self):
        return [tile for tile in self.tiles if tile.roots <= self.defined]

    def destination(self, *sources, in_place=True):
        """A tile that is exactly one of the sources, or clear of them all."""
        for _ in range(20):
            reuse = self.tiles and self.chance(0.5)
            tile = self.random.choice(self.tiles) if reuse else self.allocate()
            if all((in_place and tile == s) or not tile.roots & s.roots for s in sources):
                return tile
        return None

    def half(self, tile, part):
        axis, second = part
        shape = tuple(size // 2 if a == axis else size for a, size in enumerate(tile.shape))
        row, col = (size * second * (a == axis) for a, size in enumerate(shape))
        view = replace(tile, shape=shape, part=(tile.part, part))
        line = (
            f"pto.subview {tile.name}[{self.index(row)}, {self.index(col)}] "
            f"sizes [{shape[0]}, {shape[1]}] : {tile.type} -> {view.type}"
        )
        cut = np.s_[row : row + shape[0], col : col + shape[1]]
        return replace(view, name=self.define("s", line, lambda env: env[tile.name][cut]))

    def any_half(self):
        return self.random.randrange(2), self.random.randrange(2)

    def window(self, array, shape):
        row = self.integer("muli", self.band(), self.shape[0])
        col = self.random.choice([0, self.shape[1] - shape[1]])
        type = "!pto.partition_tensor_view<{}x{}xf32>".format(*shape)
        line = (
            f"pto.partition_view %{array}.view, offsets = [{row}, {self.index(col)}], "
            f"sizes = [{self.index(shape[0])}, {self.index(shape[1])}] : "
            f"!pto.tensor_view<?x?xf32> -> {type}"
        )

        def cut(env):
            return env[array][env[row] : env[row] + shape[0], col : col + shape[1]]

        return self.define("w", line, cut), type


def execute(steps, env):
    for step in steps:
        step(env)
