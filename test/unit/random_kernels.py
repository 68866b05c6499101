"""Random auto-mode kernels, each with a plain NumPy program that does the same in order.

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
BINARY = {"tadd": np.add, "tsub": np.subtract, "tmax": np.maximum, "tmin": np.minimum}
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


class RandomKernel:
    """`@kernel(%x, %buffer, %out, %n, %m)`: x is only read; n and m are small run-time numbers."""

    def __init__(self, random, placed=False):
        self.random, self.placed = random, placed
        self.shape = random.choice(SHAPES)
        self.lines, self.steps, self.constants = [], [], {}
        self.names = count()
        self.tiles, self.defined, self.indices = [], set(), []
        self.depth = 0
        self.budget = random.randint(4, 40)
        self.block(self.budget)
        for tile in self.readable()[-3:]:
            self.store(tile, "out")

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
            return env["memory"].setdefault(root, np.full(size // 4, np.nan, np.float32))

        line = f"pto.alloc_tile {address}: {tile.type}"
        name = self.define("t", line, lambda env: memory(env).reshape(shape))
        if shape == self.shape:
            self.tiles.append(replace(tile, name=name))
        return replace(tile, name=name)

    def readable(self):
        return [tile for tile in self.tiles if tile.roots <= self.defined]

    def source(self):
        tiles = self.readable()
        if not tiles:
            return self.load()
        return self.random.choice(tiles[-3:] if self.chance(0.7) else tiles)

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

    # Statements.

    def block(self, length):
        statements = {
            self.load: 5,
            self.store: 4,
            self.compute: 8,
            self.compute_on_halves: 2,
            self.move_halves: 1.5,
            self.transpose_twice: 0.7,
            self.scalar_access: 0.7,
            self.choose: 0.5,
        }
        if self.depth < 3:
            statements |= {self.loop: 3, self.stream: 2, self.branch: 2}
            statements |= {self.while_loop: 0.4, self.swapping_loop: 0.5, self.ring_loop: 0.7}
        for _ in range(length):
            if self.budget > 0:
                self.budget -= 1
                self.random.choices(list(statements), list(statements.values()))[0]()

    def load(self, tile=None):
        tile = tile or self.destination()
        window, type = self.window(self.random.choice(["x", "x", "buffer"]), tile.shape)
        line = f"pto.tload ins({window} : {type}) outs({tile.name} : {tile.type})"
        self.assign(line, tile, lambda env: env[window])
        return tile

    def store(self, tile=None, array=None):
        tile = tile or self.source()
        window, type = self.window(array or self.random.choice(["out", "buffer"]), tile.shape)
        line = f"pto.tstore ins({tile.name} : {tile.type}) outs({window} : {type})"
        self.emit(line, lambda env: np.copyto(env[window], env[tile.name]))

    def binary(self, a, b, dst):
        kind = self.random.choice(list(BINARY))
        line = (
            f"pto.{kind} ins({a.name}, {b.name} : {a.type}, {b.type}) outs({dst.name} : {dst.type})"
        )
        self.assign(line, dst, lambda env: BINARY[kind](env[a.name], env[b.name]))

    def compute(self, a=None):
        a, b = a or self.source(), self.source()
        dst = self.destination(a, b)
        if dst and self.chance(0.3):
            self.add_scalar(a, self.index(float(self.random.randint(1, 9)), "f32"), dst)
        elif dst:
            self.binary(a, b, dst)
        return dst or a

    def add_scalar(self, a, scalar, dst):
        line = f"pto.tadds ins({a.name}, {scalar} : {a.type}, f32) outs({dst.name} : {dst.type})"
        self.assign(line, dst, lambda env: env[a.name] + np.float32(env[scalar]))

    def compute_on_halves(self):
        a, dst, (axis, second) = self.source(), self.source(), self.any_half()
        if a == dst or not a.roots & dst.roots:
            into = self.half(dst, (axis, second))
            self.binary(self.half(a, (axis, 1 - second)), into, into)

    def move_halves(self):
        if self.chance(0.4):
            self.store(self.half(self.source(), self.any_half()))
            return
        tile, (axis, first) = self.destination(), self.any_half()
        self.load(self.half(tile, (axis, first)))
        if self.chance(0.6):
            self.load(self.half(tile, (axis, 1 - first)))
            self.defined |= tile.roots if len(tile.roots) == 1 and tile.part is None else set()

    def transpose_twice(self):
        """The compiler has to supply the scratch, and may run neither op in place."""
        a = self.source()
        turned = self.allocate(self.shape[::-1])
        dst = self.destination(turned, in_place=False)
        if dst and not turned.roots & a.roots:
            for src, to in ((a, turned), (turned, dst)):
                line = f"pto.ttrans ins({src.name} : {src.type}) outs({to.name} : {to.type})"
                self.assign(line, to, lambda env, src=src: env[src.name].T)

    def scalar_access(self):
        a, b = self.source(), self.source()
        at = self.random.randrange(self.shape[0] * self.shape[1])
        if self.chance(0.5):
            line = f"pto.tgetval ins({a.name}, {self.index(at)} : {a.type}, index) outs : f32"
            value = self.define("f", line, lambda env: env[a.name].flat[at])
        else:
            line = f"pto.load %buffer.own[{self.index(at)}] : !pto.ptr<f32>, index -> f32"
            value = self.define("f", line, lambda env: env["buffer"].flat[at])
        match self.random.randrange(3):
            case 0:
                self.add_scalar(b, value, b)
            case 1:
                line = f"pto.tsetval ins({self.index(at)}, {value} : index, f32)"
                line += f" outs({b.name} : {b.type})"
                self.emit(line, lambda env: env[b.name].flat.__setitem__(at, env[value]))
            case _:
                line = f"pto.store {value}, %buffer.own[{self.index(at // 2)}] : !pto.ptr<f32>, f32"
                self.emit(line, lambda env: env["buffer"].flat.__setitem__(at // 2, env[value]))

    def choose(self):
        """A tile that is one of two, as a condition decides."""
        a, b, condition = self.source(), self.source(), self.condition()
        line = (
            f"scf.if {condition} -> ({a.type}) {{ scf.yield {a.name} : {a.type} }} "
            f"else {{ scf.yield {b.name} : {a.type} }}"
        )
        name = self.define("e", line, lambda env: env[a.name if env[condition] else b.name])
        self.tiles.append(Tile(name, self.shape, a.roots | b.roots, part=("either",)))

    def branch(self):
        condition, arms, defined = self.condition(), [], []
        for header in (f"scf.if {condition} {{", "} else {")[: self.random.randint(1, 2)]:
            self.lines.append("  " * self.depth + header)
            with self.region() as steps:
                self.block(self.random.randint(1, 4))
                arms.append(steps)
                defined.append(self.defined)
        then, otherwise, *_ = *arms, []
        self.emit("}", lambda env: execute(then if env[condition] else otherwise, env))
        if len(arms) == 2:
            self.defined |= defined[0] & defined[1]

    def loop(self, body=None, bounds=None):
        choice = self.random.choice
        lower, upper, step = bounds or (
            choice([0, 0, 0, 1, "%m"]),
            choice(["%n", "%n", "%m", 0, 1, 2, 3, 4, 5]),
            choice([1, 1, 1, 2, self.integer("addi", "%m", 1)]),
        )
        lower, upper, step = (
            self.index(v) if isinstance(v, int) else v for v in (lower, upper, step)
        )
        index = f"%i{next(self.names)}"
        self.lines.append(f"{'  ' * self.depth}scf.for {index} = {lower} to {upper} step {step} {{")
        with self.region() as steps:
            self.indices.append(index)
            body() if body else self.block(self.random.randint(1, 7))

        def run(env):
            for env[index] in range(env[lower], env[upper], env[step]):
                execute(steps, env)

        self.emit("}" + choice([""] * 9 + [" {pto.slots = 3}"] * (self.shape[1] < 128)), run)

    def stream(self):
        """The loop that double buffering is for, with tiles from inside it or from before it."""
        early = [self.allocate() for _ in range(self.random.randrange(3))]

        def body():
            loaded = [self.load(tile) for tile in early or [self.allocate()]]
            result = loaded[0]
            for _ in range(self.random.randrange(4)):
                result = self.compute(result)
            self.block(self.random.randrange(2))
            self.store(result)

        self.loop(body)

    def ring_loop(self):
        """A hand-written rotation: it fills one slot while it reads another."""
        if self.placed:
            return
        slots, root = self.random.randint(2, 3), f"root{next(self.names)}"
        model = Tile("", self.shape, frozenset([root]))
        type = f"!pto.multi_tile_buf<{model.type}, count={slots}>"
        shape = slots, *self.shape
        ring = self.define("r", f"pto.alloc_multi_tile : {type}", lambda env: np.zeros(shape, "f4"))

        def slot(number):
            line = f"pto.multi_tile_get {ring}[{number}] : {type} -> {model.type}"
            name = self.define("t", line, lambda env: env[ring][env[number]])
            return replace(model, name=name, part=(name,))

        def turn():
            ahead = self.integer("addi", self.indices[-1], self.random.randrange(slots))
            return slot(self.integer("remui", ahead, slots))

        def body():
            for _ in range(self.random.randint(2, 3)):
                self.random.choice([self.load, self.store, self.compute])(turn())
            self.block(self.random.randrange(2))

        for number in range(slots):
            self.load(slot(self.index(number)))
        self.loop(body if self.chance(0.7) else lambda: self.loop(body))

    def swapping_loop(self):
        """Two tiles change places each time round, as carried values."""
        a, b = self.source(), self.source()
        if a.roots & b.roots:
            return
        index, first, second = (f"%{stem}{next(self.names)}" for stem in "ipq")
        types = f"{a.type}, {a.type}"
        self.lines.append(
            f"{'  ' * self.depth}{index}.end:2 = scf.for {index} = {self.index(0)} to %n step "
            f"{self.index(1)} iter_args({first} = {a.name}, {second} = {b.name}) -> ({types}) {{"
        )
        with self.region() as steps:
            self.indices.append(index)
            src, dst = (Tile(n, self.shape, a.roots | b.roots, part=(n,)) for n in (first, second))
            self.binary(src, src, dst)
            self.store(dst)
            self.block(self.random.randrange(3))
            self.lines.append(f"{'  ' * self.depth}scf.yield {second}, {first} : {types}")

        def run(env):
            env[first], env[second] = env[a.name], env[b.name]
            for env[index] in range(env["%n"]):
                execute(steps, env)
                env[first], env[second] = env[second], env[first]

        self.emit("}", run)

    def while_loop(self):
        index, indent = f"%i{next(self.names)}", "  " * self.depth
        self.lines.append(
            f"{indent}{index}.end = scf.while ({index} = {self.index(0)}) : (index) -> index {{"
        )
        with self.region() as before:
            self.indices.append(index)
            self.block(self.random.randrange(3))
        self.lines += [
            f"{indent}  {index}.more = arith.cmpi slt, {index}, %n : index",
            f"{indent}  scf.condition({index}.more) {index} : index",
            f"{indent}}} do {{ ^body({index}: index):",
        ]
        with self.region() as after:
            self.indices.append(index)
            self.block(self.random.randint(1, 4))
            self.lines.append(f"{indent}  scf.yield {self.integer('addi', index, 1)} : index")

        def run(env):
            for env[index] in range(env["%n"] + 1):
                execute(before + after * (env[index] < env["%n"]), env)

        self.emit("}", run)


def execute(steps, env):
    for step in steps:
        step(env)
