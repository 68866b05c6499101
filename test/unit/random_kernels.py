"""Random auto-mode kernels: nests of loops and branches over views, rings, the cube and GM."""

from dataclasses import replace

import numpy as np
from twin_writer import Tile, TwinWriter, execute

BINARY = {"tadd": np.add, "tsub": np.subtract, "tmax": np.maximum, "tmin": np.minimum}
CUBE = {
    "mat": "!pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>",
    "left": "!pto.tile_buf<left, 16x16xf32, slayout=row_major>",
    "right": "!pto.tile_buf<right, 16x16xf32, slayout=col_major>",
    "acc": "!pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>",
}


def names(tiles):
    return ", ".join(tile.name for tile in tiles)


class RandomKernel(TwinWriter):
    def __init__(self, random, placed=False):
        super().__init__(random, placed)
        self.budget = random.randint(4, 40)
        self.block(self.budget)
        for tile in self.readable()[-3:]:
            self.store(tile, "out")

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
            self.partial_rows: 1,
            self.partial_corner: 0.7,
            self.through_a_column: 0.7,
            self.through_bytes: 0.7,
        }
        if self.depth < 3:
            statements |= {self.loop: 3, self.stream: 2, self.branch: 2, self.product: 0.6}
            statements |= {self.while_loop: 0.4, self.swapping_loop: 0.5, self.ring_loop: 0.7}
            statements |= {self.section: 0.2, self.carrying_loop: 1.2}
        for _ in range(length):
            if self.budget > 0:
                self.budget -= 1
                self.random.choices(list(statements), list(statements.values()))[0]()

    def source(self):
        tiles = self.readable()
        if not tiles:
            return self.load()
        return self.random.choice(tiles[-3:] if self.chance(0.7) else tiles)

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

    def partial_rows(self):
        """A tile whose valid rows are worked out at run time, as the tail of an array needs."""
        rows = self.integer("addi", self.integer("remui", self.band(), 4), 1)
        cols, whole = self.index(self.shape[1]), self.allocate()
        type = whole.type.replace(">", ", valid=?x?>")
        if self.placed:  # Fill all of it through one name, and a part through another.
            self.load(whole)
            (root,) = whole.roots
            address = f"addr = {self.index(root * 4 * self.shape[0] * self.shape[1], 'i64')} "
        else:
            address = ""
            self.tiles.remove(whole)
        line = f"pto.alloc_tile {address}valid_row = {rows} valid_col = {cols} : {type}"
        tile = self.define("t", line, lambda env: env[whole.name][: env[rows]])
        window = "!pto.partition_tensor_view<?x?xf32>"

        def part(array):
            row = self.integer("muli", self.band(), self.shape[0])
            line = (
                f"pto.partition_view %{array}.view, offsets = [{row}, {self.index(0)}], "
                f"sizes = [{rows}, {cols}] : !pto.tensor_view<?x?xf32> -> {window}"
            )
            return self.define("w", line, lambda env: env[array][env[row] :][: env[rows]])

        src, dst = part(self.random.choice(["x", "buffer"])), part("out")
        self.copy(f"pto.tload ins({src} : {window}) outs({tile} : {type})", src, tile)
        if self.chance(0.6):
            line = f"pto.tneg ins({tile} : {type}) outs({tile} : {type})"
            self.emit(line, lambda env: np.negative(env[tile], env[tile]))
        self.copy(f"pto.tstore ins({tile} : {type}) outs({dst} : {window})", tile, dst)

    def own_tile(self, shape, dtype="f32", fields="", operands=""):
        """A tile that only one statement uses, and that the compiler places in any kernel."""
        type = f"!pto.tile_buf<vec, {shape[0]}x{shape[1]}x{dtype}{fields}>"
        line = f"pto.alloc_tile {operands} : {type}"
        return self.define("t", line, lambda env: np.zeros(shape, np.float32)), type

    def partial_corner(self):
        """The device skips an op on unlike valid shapes, and skews a store to a wider window."""
        a, (window, window_type) = self.source(), self.window("out", self.shape)
        sizes = [self.integer("addi", self.integer("remui", self.band(), 4), 1) for _ in range(2)]
        operands = "valid_row = {} valid_col = {}".format(*sizes)
        tile, type = self.own_tile(self.shape, fields=", valid=?x?", operands=operands)
        scalar = self.index(2.0, "f32")

        def step(env):
            corner = tuple(slice(env[size]) for size in sizes)
            env[window][corner] = env[a.name][corner] - np.float32(2)

        if self.is_plain(a):
            self.emit(
                f"pto.tsubs ins({a.name}, {scalar} : {a.type}, f32) outs({tile} : {type})\n"
                f"pto.tstore ins({tile} : {type}) outs({window} : {window_type})",
                step,
            )

    def is_plain(self, tile):
        """Whether ptoas could view it: a loop or a choice has not handed it on."""
        return any(f"{tile.name} = pto.alloc_tile" in line for line in self.lines)

    def through_a_column(self):
        a = self.source()
        rows = self.shape[0]
        fields = f", valid={rows}x1, blayout=col_major"
        column, type = self.own_tile((rows + -rows % 8, 1), fields=fields)
        if dst := self.destination(a):
            self.assign(
                f"pto.trowmax ins({a.name} : {a.type}) outs({column} : {type})\n"
                f"pto.tabs ins({column} : {type}) outs({column} : {type})\n"
                f"pto.trowexpandsub ins({a.name}, {column} : {a.type}, {type}) "
                f"outs({dst.name} : {dst.type})",
                dst,
                lambda env: env[a.name] - np.abs(env[a.name].max(1, keepdims=True)),
            )

    def through_bytes(self):
        """No target converts between f32 and i8 in one step."""
        a = self.source()
        if self.shape[1] % 32 == 0 and (dst := self.destination(a)):
            narrow, type = self.own_tile(self.shape, "i8")
            self.assign(
                f"pto.tcvt ins({a.name} : {a.type}) outs({narrow} : {type})\n"
                f"pto.tcvt ins({narrow} : {type}) outs({dst.name} : {dst.type})",
                dst,
                lambda env: np.rint(env[a.name]).clip(-128, 127),
            )

    def copy(self, line, src, dst):
        self.emit(line, lambda env: np.copyto(env[dst], env[src]))

    def product(self):
        """A K loop on the cube. Its factors are small whole numbers, so any order is exact."""

        def allocate(space):
            line = f"pto.alloc_tile : {CUBE[space]}"
            return self.define(space, line, lambda env: np.zeros((16, 16), np.float32))

        acc, inside = allocate("acc"), self.chance(0.5)
        early = {} if inside else {space: allocate(space) for space in ("mat", "left", "right")}

        def step():
            tiles = early or {space: allocate(space) for space in ("mat", "left", "right")}
            mat, left, right = tiles.values()
            for space in ("left", "right"):
                window, type = self.window("x", (16, 16))
                line = f"pto.tload ins({window} : {type}) outs({mat} : {CUBE['mat']})"
                self.copy(line, window, mat)
                line = f"pto.tmov ins({mat} : {CUBE['mat']}) outs({tiles[space]} : {CUBE[space]})"
                self.copy(line, mat, tiles[space])
            index, types = self.indices[-1], f"{CUBE['left']}, {CUBE['right']}"
            line = f"arith.cmpi eq, {index}, {self.index(0)} : index"
            first = self.define("c", line, lambda env: env[index] == 0)
            outs = f"outs({acc} : {CUBE['acc']})"
            self.emit(
                f"scf.if {first} {{ pto.tmatmul ins({left}, {right} : {types}) {outs} }} else {{ "
                f"pto.tmatmul.acc ins({acc}, {left}, {right} : {CUBE['acc']}, {types}) {outs} }}",
                lambda env: np.copyto(
                    env[acc], env[left] @ env[right] + env[acc] * (not env[first])
                ),
            )

        self.loop(step, (0, self.random.choice([1, 2, 3, self.integer("addi", "%n", 1)]), 1))
        window, type = self.window(self.random.choice(["out", "buffer"]), (16, 16))
        self.copy(f"pto.tstore ins({acc} : {CUBE['acc']}) outs({window} : {type})", acc, window)

    def choose(self):
        """A tile that is one of two, as a condition decides."""
        a, b, condition = self.source(), self.source(), self.condition()
        line = (
            f"scf.if {condition} -> ({a.type}) {{ scf.yield {a.name} : {a.type} }} "
            f"else {{ scf.yield {b.name} : {a.type} }}"
        )
        name = self.define("e", line, lambda env: env[a.name if env[condition] else b.name])
        self.tiles.append(Tile(name, self.shape, a.roots | b.roots, part=("either",)))

    def section(self):
        self.lines.append("  " * self.depth + "pto.section.vector {")
        with self.region() as steps:
            self.block(self.random.randint(1, 8))
        self.emit("}", lambda env: execute(steps, env))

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
            for value in range(env[lower], env[upper], env[step]):
                env[index] = value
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
            for value in range(env["%n"]):
                env[index] = value
                execute(steps, env)
                env[first], env[second] = env[second], env[first]

        self.emit("}", run)

    def generation(self, pool):
        """A new tile, which only the statements that are given it will name."""
        tile = self.allocate()
        self.tiles.remove(tile)
        if pool and self.chance(0.5):
            self.binary(self.random.choice(pool), self.random.choice(pool), tile)
            return tile
        return self.load(tile)

    def either(self, pool):
        """One of two tiles, by a select or by a branch, which may make its own."""
        (a, b), condition = self.random.choices(pool, k=2), self.condition()
        if self.chance(0.4):
            line = f"arith.select {condition}, {a.name}, {b.name} : {a.type}"
            name = self.define("e", line, lambda env: env[a.name if env[condition] else b.name])
            return replace(a, name=name, part=(name,))
        name = f"%e{next(self.names)}"
        self.lines.append(f"{name} = scf.if {condition} -> ({a.type}) {{")
        with self.region() as steps:
            a = self.generation(pool) if self.chance(0.5) else a

        def run(env):
            execute(steps * env[condition], env)
            env[name] = env[a.name if env[condition] else b.name]

        self.emit(f"scf.yield {a.name} : {a.type} }} else {{ scf.yield {b.name} : {a.type} }}", run)
        return replace(a, name=name, part=(name,))

    def juggle(self, pool):
        for _ in range(self.random.randint(2, 5)):
            tile, other = self.random.choices(pool, k=2)
            match self.random.randrange(8):
                case 0 | 1 | 2:
                    pool.append(self.generation(pool))
                case 3 | 4:
                    pool.append(self.either(pool))
                case 5:
                    self.binary(tile, other, tile)
                case 6 if self.depth < 3:
                    pool += self.carrying_loop(pool)
                case _:
                    self.store(self.half(tile, self.any_half()) if self.chance(0.3) else tile)

    def carrying_loop(self, outer=()):
        """A `for` or `while` that makes tiles and hands any of those it has to the next round."""
        choice, count = self.random.choice, self.random.randint(1, 3)
        first = [choice(outer) if outer else self.generation([]) for _ in range(count)]
        index, is_for = f"%i{next(self.names)}", self.chance(0.7)
        carried, results = (
            [replace(tile, name=f"{index}.{stem}{n}", part=(stem,)) for n, tile in enumerate(first)]
            for stem in "pr"
        )
        zero, one, types = self.index(0), self.index(1), ", ".join(tile.type for tile in first)
        inits = ", ".join(f"{p.name} = {t.name}" for p, t in zip(carried, first, strict=True))
        if is_for:
            head = f"scf.for {index} = {zero} to %n step {one} iter_args({inits}) -> ({types}) {{"
            self.lines.append(f"{names(results)} = {head}")
        else:
            types += ", index"
            arguments = ", ".join(f"{tile.name}: {tile.type}" for tile in carried)
            self.lines += [
                f"{names(results)}, {index}.end = scf.while ({inits}, {index} = {zero})",
                f": ({types}) -> ({types}) {{ {index}.more = arith.cmpi slt, {index}, %n : index",
                f"scf.condition({index}.more) {names(carried)}, {index} : {types}",
                f"}} do {{ ^body({arguments}, {index}: index):",
            ]
        with self.region() as steps:
            self.indices.append(index)
            self.juggle(pool := [*carried, *outer])
            kept = self.random.choices(pool[-3:] + carried, k=count)
            counter = "" if is_for else f", {self.integer('addi', index, 1)}"

        def run(env):
            values = [env[tile.name] for tile in first]
            for value in range(env["%n"]):
                env |= {index: value} | {p.name: v for p, v in zip(carried, values, strict=True)}
                execute(steps, env)
                values = [env[tile.name] for tile in kept]
            env |= {r.name: v for r, v in zip(results, values, strict=True)}

        self.emit(f"scf.yield {names(kept)}{counter} : {types} }}", run)
        for tile in () if outer else results:
            self.store(tile, "out")
        return results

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
            for value in range(env["%n"] + 1):
                env[index] = value
                execute(before + after * (env[index] < env["%n"]), env)

        self.emit("}", run)
