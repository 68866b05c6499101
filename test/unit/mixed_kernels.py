"""Random sequential programs for the cube and the vector cores, each with its twin in NumPy.

Every product is with a signed permutation, so it is exact in any order.
"""

from contextlib import contextmanager, nullcontext
from itertools import count

import numpy as np

COLS, SLOTS, TRIPS = 16, 4, 20
LAYOUTS = {
    "vec": "",
    "mat": ", blayout=col_major, slayout=row_major",
    "left": ", slayout=row_major",
    "right": ", slayout=col_major",
    "acc": ", blayout=col_major, slayout=row_major, fractal=1024",
}
ARRAYS = {"x": SLOTS, "a": SLOTS, "b": SLOTS, "log": TRIPS + 1}
"""How many tiles each block has of each. The first is only read."""


class MixedKernel:
    """Takes the arrays, the weights, two trip counts and the number of valid rows."""

    STYLES = "whole", "whole", "scalars", "ragged", "halves"

    def __init__(self, random, arch):
        self.random, self.arch = random, arch
        self.style = random.choice(self.STYLES)
        self.rows = 32 if self.style == "halves" else random.choice([16, 32, 32])
        self.lines, self.twin, self.numbers, self.constants = [], [], count(), {}
        self.depth, self.indices, self.types, self.in_section = 0, [], {}, False
        self.budget = random.randint(2, 8)
        self.set_up()
        self.block(self.budget)
        self.transfer(random.choice(self.vectors), "log", self.constant(TRIPS), stores=True)
        pointers = ", ".join(f"%{name}: !pto.ptr<f32>" for name in (*ARRAYS, "w"))
        head = f"func.func @mixed({pointers}, %n: index, %m: index, %valid: index) {{"
        constants = [f"{name} = arith.constant {text}" for text, name in self.constants.items()]
        self.text = "\n".join([head, *constants, *self.lines, "return", "}"])
        self.code = compile("\n".join(self.twin), "<twin>", "exec")

    def arrays(self, blocks):
        rng = np.random.default_rng(0)
        shapes = [(blocks * tiles * self.rows, COLS) for tiles in ARRAYS.values()]
        weights = np.eye(COLS)[rng.permutation(COLS)] * rng.choice([-1, 1], COLS)
        return [
            each.astype("f4") for each in (*(rng.integers(-99, 99, s) for s in shapes), weights)
        ]

    def run(self, arrays, n, m, valid, blocks):
        for block in range(blocks):
            names = dict(zip((*ARRAYS, "w"), arrays, strict=True))
            values = {name[1:]: eval(text.split()[0]) for text, name in self.constants.items()}
            exec(
                self.code,
                names | values | {"np": np, "n": n, "m": m, "valid": valid, "block": block},
            )

    def emit(self, line, python="pass"):
        self.lines.append(line)
        self.twin.append(
            "    " * self.depth + python.replace("%%", "@").replace("%", "").replace("@", "%")
        )

    def fresh(self):
        return f"%v{next(self.numbers)}"

    def define(self, line, python="None"):
        self.emit(f"{(name := self.fresh())} = {line}", f"{name} = {python}")
        return name

    def constant(self, value, type="index"):
        return self.constants.setdefault(f"{value} : {type}", f"%k{len(self.constants)}")

    def integer(self, op, a, b):
        b = self.constant(b) if isinstance(b, int) else b
        sign = {"addi": "+", "muli": "*", "remui": "%%"}[op]
        return self.define(f"arith.{op} {a}, {b} : index", f"{a} {sign} {b}")

    def chance(self, probability):
        return self.random.random() < probability

    def set_up(self):
        self.emit("%block64 = pto.get_block_idx")
        self.emit("%block = arith.index_cast %block64 : i64 to index")
        self.valid = "%valid" if self.style == "ragged" else self.constant(self.rows)
        if self.style == "halves":
            self.emit("%sub64 = pto.get_subblock_idx")
            self.emit("%sub = arith.index_cast %sub64 : i64 to index", "sub = 0")
            self.half = self.integer("muli", "%sub", self.rows // 2)
        self.starts = {n: self.integer("muli", "%block", n * self.rows) for n in (SLOTS, TRIPS + 1)}
        cols, one = self.constant(COLS), self.constant(1)
        for name in (*ARRAYS, "w"):
            rows = self.constant(COLS if name == "w" else 3 * ARRAYS[name] * self.rows)
            self.emit(
                f"%{name}.view = pto.make_tensor_view %{name}, shape = [{rows}, {cols}], "
                f"strides = [{cols}, {one}] : !pto.tensor_view<?x?xf32>"
            )
        weights, self.right = self.tile("mat", COLS), self.tile("right", COLS)
        window, type = self.window("w", self.constant(0), self.constant(COLS), COLS)
        self.emit(f"pto.tload ins({window} : {type}) outs({self.typed(weights)})")
        self.emit(f"pto.tmov ins({self.typed(weights)}) outs({self.typed(self.right)})")
        self.vectors = [self.load("vec", array) for array in "xb"]
        self.product = self.tile("acc")
        self.multiply(self.load("mat", "x"), self.product)

    def tile(self, space, rows=None, layout=None):
        is_ragged = self.style == "ragged" and rows is None
        rows = rows or self.rows >> (space == "vec" and self.style == "halves")
        layout = LAYOUTS[layout or space]
        type = f"!pto.tile_buf<{space}, {rows}x{COLS}xf32{', valid=?x?' * is_ragged}{layout}>"
        extents = f"valid_row = %valid valid_col = {self.constant(COLS)} " * is_ragged
        name = self.define(
            f"pto.alloc_tile {extents}: {type}", f"np.zeros(({self.valid}, 16), 'f4')"
        )
        self.types[name] = type
        return name

    def typed(self, *tiles):
        return f"{', '.join(tiles)} : {', '.join(self.types[tile] for tile in tiles)}"

    def window(self, array, row, rows, static):
        type = f"!pto.partition_tensor_view<{static}x{COLS}xf32>"
        line = (
            f"pto.partition_view %{array}.view, offsets = [{row}, {self.constant(0)}], "
            f"sizes = [{rows}, {self.constant(COLS)}] : !pto.tensor_view<?x?xf32> -> {type}"
        )
        return self.define(line, f"{array}[{row} : {row} + {self.valid}]"), type

    def slot(self, array):
        if array == "log":
            return self.random.choice(self.indices or [self.constant(0)])
        slot = self.constant(self.random.choice([0, 0, 1, 2]))
        if self.indices and self.chance(0.4):
            slot = self.integer("addi", self.random.choice(self.indices), slot)
            return self.integer("remui", slot, self.random.choice([2, 3]))
        return slot

    def first_row(self, array, slot):
        start = self.starts[ARRAYS[array]]
        if slot == self.constant(0):
            return start
        return self.integer("addi", start, self.integer("muli", slot, self.rows))

    def transfer(self, tile, array, slot=None, stores=False):
        row, rows, static = self.first_row(array, slot or self.slot(array)), self.valid, self.rows
        if self.style == "halves" and "<vec" in self.types[tile]:
            row, static = self.integer("addi", row, self.half), self.rows // 2
            rows = self.constant(static)
        elif self.style != "halves" and array in "ab" and self.chance(0.1):
            row = self.integer("addi", row, self.rows // 2)
        window, type = self.window(array, row, rows, "?" if self.style == "ragged" else static)
        if not stores:
            line = f"pto.tload ins({window} : {type}) outs({self.typed(tile)})"
            return self.emit(line, f"{tile}[:] = {window}")
        line = f"pto.tstore ins({self.typed(tile)}) outs({window} : {type})"
        return self.emit(line, f"{window}[:] = {tile}")

    def load(self, space, array=None):
        self.transfer(tile := self.tile(space), array or self.array())
        return tile

    def array(self):
        return self.random.choice(["a", "a", "a", "b", "log"])

    def move(self, src, dst, attributes=""):
        line = f"pto.tmov ins({self.typed(src)}) outs({self.typed(dst)}) {attributes}"
        self.emit(
            line, f"{dst}[:] = np.maximum({src}, 0)" if "relu" in line else f"{dst}[:] = {src}"
        )

    def multiply(self, mat, acc):
        self.move(mat, left := self.tile("left"))
        line = f"pto.tmatmul ins({self.typed(left, self.right)}) outs({self.typed(acc)})"
        self.emit(line, f"{acc}[:] = np.matmul({left}, w)")

    def compute(self, a=None):
        b, dst = self.random.choices(self.vectors, k=2)
        a = a or self.random.choice(self.vectors)
        self.emit(
            f"pto.tsub ins({self.typed(a, b)}) outs({self.typed(dst)})", f"{dst}[:] = {a} - {b}"
        )
        self.with_scalar("tmuls", "*", dst, self.constant(0.5, "f32"))

    def with_scalar(self, op, sign, tile, scalar):
        line = f"pto.{op} ins({tile}, {scalar} : {self.types[tile]}, f32) outs({self.typed(tile)})"
        self.emit(line, f"{tile}[:] = {tile} {sign} np.float32({scalar})")

    def block(self, length):
        statements = {self.cube_work: 4, self.vector_work: 4}
        if self.style != "halves" or self.arch == "a5":
            statements |= {self.to_vector: 2, self.to_cube: 2}
        if self.style == "scalars":
            statements |= {self.scalar_work: 4}
        if self.depth < 3:
            statements |= {self.loop: 4, self.branch: 2, self.while_loop: 0.5}
        for position in range(length):
            if self.budget > 0 or not position:
                self.budget -= 1
                self.random.choices([*statements], [*statements.values()])[0]()

    @contextmanager
    def section(self, kind):
        is_written = self.chance(0.3)
        self.lines += [f"pto.section.{kind} {{"] * is_written
        yield
        self.lines += ["}"] * is_written

    def cube_work(self):
        with self.section("cube"):
            if loads := self.chance(0.6):
                self.multiply(self.load("mat"), self.product)
            if not loads or self.chance(0.6):
                self.transfer(self.product, self.array(), stores=True)

    def vector_work(self):
        with self.section("vector"):
            if loads := self.chance(0.6):
                self.compute(self.load("vec"))
            if not loads or self.chance(0.6):
                self.transfer(self.random.choice(self.vectors), self.array(), stores=True)

    def to_vector(self):
        attributes = "{reluPreMode = #pto<relu_pre_mode normal_relu>}" * self.chance(0.1)
        if self.style == "halves":
            attributes = "{accToVecMode = #pto.acc_to_vec_mode<dual_mode_split_m>}"
        if self.chance(0.3) and self.style != "halves":
            return self.move(self.product, self.random.choice(self.vectors), attributes)
        self.move(self.product, tile := self.tile("vec"), attributes)
        if self.chance(0.3):
            self.with_scalar("tadds", "+", tile, self.constant(1.0, "f32"))
        if self.chance(0.3):
            self.maybe(lambda: self.transfer(tile, self.array(), stores=True))
        return self.to_cube(tile) if self.chance(0.2) else self.maybe(lambda: self.compute(tile))

    def to_cube(self, src=None):
        src, mat = src or self.random.choice(self.vectors), self.tile("mat")
        if self.style == "halves":
            self.move(src, boxed := self.tile("vec", layout="mat"))
            corner = f"{self.half}, {self.constant(0)} : {self.types[boxed]}, index, index"
            self.emit(
                f"pto.tinsert ins({boxed}, {corner}) outs({self.typed(mat)})", f"{mat}[:] = {src}"
            )
        elif self.chance(0.15):
            self.transfer(mat, "x")
            self.maybe(lambda: self.move(src, mat))
        else:
            self.move(src, mat)
        self.maybe(lambda: self.multiply(mat, self.product))

    def maybe(self, statement):
        if self.chance(0.75):
            return statement()
        test = self.condition()
        with self.nested(f"scf.if {test} {{", f"if {test}:"):
            return statement()

    def element(self):
        array = self.random.choice("aab")
        start = self.integer("muli", self.first_row(array, self.slot(array)), COLS)
        return array, self.integer("addi", start, self.random.choice([0, 1, 17]))

    def scalar(self):
        if self.chance(0.3):
            tile, at = self.random.choice(self.vectors), self.constant(self.random.randrange(99))
            line = f"pto.tgetval ins({tile}, {at} : {self.types[tile]}, index) outs : f32"
            return self.define(line, f"{tile}.flat[{at}]")
        array, at = self.element()
        return self.define(
            f"pto.load %{array}[{at}] : !pto.ptr<f32>, index -> f32", f"{array}.flat[{at}]"
        )

    def scalar_work(self):
        value = self.scalar()
        if self.chance(0.3):
            return self.with_scalar("tadds", "+", self.random.choice(self.vectors), value)
        array, at = self.element()
        with self.section(self.random.choice(["cube", "vector"])):
            line = f"pto.store {value}, %{array}[{at}] : !pto.ptr<f32>, index, f32"
            return self.emit(line, f"{array}.flat[{at}] = {value}")

    def condition(self):
        if self.style == "scalars" and self.chance(0.5):
            value, zero = self.scalar(), self.constant(0.0, "f32")
            return self.define(f"arith.cmpf ogt, {value}, {zero} : f32", f"{value} > 0")
        value = self.integer("remui", self.random.choice([*self.indices, "%m", "%block"]), 3)
        bound = self.constant(self.random.choice([1, 2]))
        return self.define(f"arith.cmpi slt, {value}, {bound} : index", f"{value} < {bound}")

    @contextmanager
    def nested(self, line, python, *indices):
        self.emit(line, python)
        self.depth, outer, self.indices = self.depth + 1, self.indices, [*self.indices, *indices]
        yield
        self.depth, self.indices = self.depth - 1, outer
        self.lines.append("}")

    def branch(self):
        test = self.condition()
        with self.nested(f"scf.if {test} {{", f"if {test}:"):
            self.block(self.random.randint(1, 2))
        if self.chance(0.5):
            with self.nested("else {", "else:"):
                self.block(1)

    def trips(self):
        return self.random.choice(["%m", self.constant(2), *["%n"] * (2 * (not self.indices))])

    def loop(self):
        index, trips = self.fresh(), self.trips()
        head = f"scf.for {index} = {self.constant(0)} to {trips} step {self.constant(1)}"
        python = f"for {index} in range({trips}):"
        if self.chance(0.85):
            with self.nested(f"{head} {{", python, index):
                return self.block(self.random.randint(1, 4))
        # The vector tiles change places, which is nothing to the cube.
        (a, b), (c, d, result), type = (
            self.vectors,
            [self.fresh() for _ in "cdr"],
            self.types[self.vectors[0]],
        )
        self.emit("", f"{c}, {d} = {a}, {b}")
        line = f"{result}:2 = {head} iter_args({c} = {a}, {d} = {b}) -> ({type}, {type}) {{"
        self.types |= {c: type, d: type}
        with self.nested(line, python, index):
            self.vectors = [c, d]
            self.block(self.random.randint(1, 3))
            self.emit(f"scf.yield {self.typed(d, c)}", f"{c}, {d} = {d}, {c}")
        self.vectors = [a, b]
        return None

    def while_loop(self):
        index, trips, after = self.fresh(), self.trips(), self.fresh()
        self.emit("", f"{index} = 0")
        line = f"{self.fresh()} = scf.while ({index} = {self.constant(0)}) : (index) -> index {{"
        with self.nested(line, "while True:", index):
            if self.chance(0.5):
                self.block(1)
            goes_on = self.define(f"arith.cmpi slt, {index}, {trips} : index", f"{index} < {trips}")
            self.emit(f"scf.condition({goes_on}) {index} : index", f"if not {goes_on}: break")
            self.emit(f"}} do {{\n^bb0({after}: index):", f"{after} = {index}")
            self.indices[-1] = after
            self.block(self.random.randint(1, 2))
            following = self.integer("addi", after, 1)
            self.emit(f"scf.yield {following} : index", f"{index} = {following}")


class RoundTripKernel(MixedKernel):
    """Has a loop that passes tiles to and fro between the cores, and so may be cut into stages."""

    STYLES = "whole", "whole", "scalars", "ragged", "ragged"

    def block(self, length):
        if self.depth or self.chance(0.2):
            return super().block(length)
        with self.counted("%m") if self.chance(0.3) else nullcontext():
            # These are made outside the loop, though no iteration needs what the last one left.
            self.spares = {space: self.tile(space) for space in ("vec", "acc")}
            with self.counted(self.random.choice(["%n", "%n", self.constant(3)])):
                self.round_trips()
        return super().block(1) if self.chance(0.3) else None

    def counted(self, end):
        start, step = self.random.choice([(0, 1), (0, 1), (1, 2)])
        index, (start, step) = self.fresh(), map(self.constant, (start, step))
        head = f"scf.for {index} = {start} to {end} step {step} {{"
        return self.nested(head, f"for {index} in range({start}, {end}, {step}):", index)

    def target(self, space):
        return self.spares[space] if self.chance(0.3) else self.tile(space)

    def through_cube(self, mat):
        self.multiply(mat, acc := self.target("acc"))
        self.move(acc, tile := self.tile("vec"))
        return tile

    def mix(self, tiles, dst):
        a, b = tiles[-1], self.random.choice(tiles + self.vectors * self.chance(0.15))
        self.emit(
            f"pto.tsub ins({self.typed(a, b)}) outs({self.typed(dst)})", f"{dst}[:] = {a} - {b}"
        )
        self.with_scalar("tmuls", "*", dst, self.constant(0.5, "f32"))
        self.with_scalar("tadds", "+", dst, self.constant(next(self.numbers) * 1.0, "f32"))
        return dst

    def round_trips(self):
        source = self.random.choice(["x", "x", "x", "a", "log"])
        starts_on_cube = self.chance(0.5)
        first = self.load("mat" if starts_on_cube else "vec", source)
        tiles = [self.through_cube(first) if starts_on_cube else first]
        for _ in range(1 if starts_on_cube else self.random.randint(1, 2)):
            tiles.append(self.mix(tiles, self.target("vec")))
            if self.chance(0.3):
                tiles.insert(0, self.load("vec", source))
            if self.chance(0.2):
                super().block(1)
            self.move(tiles[-1], mat := self.tile("mat"))
            tiles.append(self.through_cube(mat))
        result = self.mix(tiles, self.target("vec"))
        if self.chance(0.5):
            self.compute(result)
        array = self.random.choice(["log", "log", "log", "a", "b"])
        slot = self.indices[-1] if array == "log" else None
        self.maybe(lambda: self.transfer(result, array, slot, stores=True))
