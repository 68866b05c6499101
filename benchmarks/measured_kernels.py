"""The kernels that the vendor measured and the model is fitted on, op for op and flag for flag.

`topk` and `gemm` follow `kernels/manual/a2a3/{topk,gemm_performance}` in hw-native-sys/pto-isa.
`loads` and `add` follow `data_copy` and `add_high_performance` among the best practices of
hicann/asc-devkit. They exist to be timed. The top-k kernel keeps the original's races.
"""

from itertools import count

NZ, ZN = "blayout=col_major, slayout=row_major", "blayout=row_major, slayout=col_major"
BACKWARD = [(*pipes, slot) for pipes in (("MTE1", "MTE2"), ("M", "MTE1")) for slot in (0, 1)]
"""The flags that hand back the two slots of L1, and those of L0."""


class Text:
    """A function body, which makes its constants, tiles and windows on demand."""

    def __init__(self):
        self.top, self.lines, self.types = [], [], {}
        self._numbers, self._on_top = count(), {}

    def value(self, definition, type=None, *, top=False):
        if definition in self._on_top:
            return self._on_top[definition]
        name = f"%v{next(self._numbers)}"
        (self.top if top else self.lines).append(f"{name} = {definition}")
        if top:
            self._on_top[definition] = name
        self.types[name] = type
        return name

    def constant(self, number, type="index"):
        if isinstance(number, int) or type != "index":
            return self.value(f"arith.constant {number} : {type}", type, top=True)
        return number

    def arith(self, op, left, right):
        return self.value(f"arith.{op} {self.constant(left)}, {self.constant(right)} : index")

    def tile(self, address, text):
        type, address = f"!pto.tile_buf<{text}>", self.constant(address, "i64")
        return self.value(f"pto.alloc_tile addr = {address} : {type}", type, top=True)

    def window(self, pointer, dtype, whole, corner, sizes, strides=None):
        def show(*lists):
            return (f"[{', '.join(map(self.constant, items))}]" for items in lists)

        view = f"!pto.tensor_view<?x?x{dtype}>"
        part = f"!pto.partition_tensor_view<{sizes[0]}x{sizes[1]}x{dtype}>"
        shape, strides, corner, sizes = show(whole, strides or (whole[1], 1), corner, sizes)
        made = self.value(
            f"pto.make_tensor_view {pointer}, shape = {shape}, strides = {strides} : {view}",
            top=True,
        )
        cut = f"pto.partition_view {made}, offsets = {corner}, sizes = {sizes} : {view} -> {part}"
        return self.value(cut, part)

    def op(self, name, ins, *outs, inline="", axis=""):
        def group(values, extra=""):
            return f"{', '.join(values)}{extra} : {', '.join(self.types[v] for v in values)}"

        self.lines.append(f"pto.{name} ins({group(ins, inline)}{axis}) outs({group(outs)})")

    def flag(self, actions, source, destination, event):
        for action in actions.split():
            self.lines.append(
                f"pto.{action}_flag[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{event}>]"
            )

    def barrier(self):
        self.lines.append("pto.barrier <PIPE_V>")

    def loop(self, start, end, step):
        index, bounds = f"%v{next(self._numbers)}", map(self.constant, (start, end, step))
        self.lines.append("scf.for {} = {} to {} step {} {{".format(index, *bounds))
        return index

    def block(self, kind="block"):
        index = self.value(f"pto.get_{kind}_idx")
        return self.value(f"arith.index_cast {index} : i64 to index")

    def share(self, op, parts, extent, step):
        """A loop over this block's part of an extent."""
        first = self.arith("muli", self.arith(op, self.block(), 4), extent // parts)
        return self.loop(first, self.arith("addi", first, extent // parts), step)

    def module(self, kind, signature):
        marks = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}" if kind else ""
        head = f"func.func @{signature} {marks} {{"
        return "\n".join([head, *self.top, *self.lines, "return", "}"])


def topk(dtype, rows, k):
    """The top k of 1024 columns, on 48 blocks that take two rows at a time."""
    t, size = Text(), {"f32": 4, "f16": 2}[dtype]
    pair, row_bytes = 8 // size, 8192

    def pairs(address, number=1024):
        return t.tile(address, f"vec, 1x{number * pair}x{dtype}")

    indices = t.tile(65536, "vec, 1x1024xui32")
    t.op("tload", [t.window("%order", "ui32", (1, 1024), (0, 0), (1, 1024))], indices)
    for slot in (0, 1):
        t.flag("set", "V", "MTE2", slot)
    first = t.arith("muli", t.block(), rows // 48)
    step = t.loop(first, t.arith("addi", first, rows // 48), 4)
    for slot in (0, 1):
        corner = t.arith("addi", step, 2 * slot), 0
        runs, tops, tmp = 16384 * slot, 32768 + 16384 * slot, 69632 + 8192 * slot
        values, places, source = 86016 + 8192 * slot, 102400 + 8192 * slot, 118784 + 8192 * slot
        t.flag("wait", "V", "MTE2", slot)
        loaded = t.tile(source, f"vec, 2x1024x{dtype}")
        t.op("tload", [t.window("%src", dtype, (rows, 1280), corner, (2, 1024))], loaded)
        t.flag("set wait", "MTE2", "V", slot)
        for row in (0, 1):
            unsorted = t.tile(source + row * 1024 * size, f"vec, 1x1024x{dtype}")
            t.op("tsort32", [unsorted, indices], pairs(runs + row * row_bytes))
            t.barrier()
        t.flag("set", "V", "MTE2", slot)
        t.barrier()
        for row in (0, 1):
            at = runs + row * row_bytes
            for length in (32, 128):
                t.op("tmrgsort", [pairs(at), t.constant(length * pair, "i32")], pairs(tmp))
                t.barrier()
                t.op("tmov", [pairs(tmp)], pairs(at))
                t.barrier()
            halves = [pairs(at, 512), pairs(at + row_bytes // 2, 512), pairs(tmp)]
            used = t.constant("dense<0>", "vector<4xi16>")
            t.op("tmrgsort", halves, pairs(at), used, inline=" {exhausted = false}")
            t.barrier()
            t.barrier()
            t.op("tmov", [pairs(at, k)], pairs(tops + row * row_bytes, k))
        results = [
            ("%values", dtype, size, values, 1024, "P0101" if dtype == "f32" else "P0001"),
            ("%places", "ui32", 4, places, k, "P1010"),
        ]
        for event, (_, kind, width, address, number, pattern) in enumerate(results):
            t.barrier()
            for row in (0, 1):
                t.op(
                    "tgather",
                    [t.tile(tops + row * row_bytes, f"vec, 1x{number * 8 // width}x{kind}")],
                    t.tile(address + row * k * width, f"vec, 1x{number}x{kind}"),
                    inline=f", {{maskPattern = #pto.mask_pattern<{pattern}>}}",
                    axis=', "row"',
                )
            t.flag("set", "V", "MTE3", slot + 2 * event)
        for event, (pointer, kind, _, address, _, _) in enumerate(results):
            t.flag("wait", "V", "MTE3", slot + 2 * event)
            stored = t.tile(address, f"vec, 2x{k}x{kind}")
            t.op("tstore", [stored], t.window(pointer, kind, (rows, k), corner, (2, k)))
    t.lines.append("}")
    for slot in (0, 1):
        t.flag("wait", "V", "MTE2", slot)
    data, index = f"!pto.ptr<{dtype}>", "!pto.ptr<ui32>"
    return t.module(
        "vector", f"topk(%src: {data}, %order: {index}, %values: {data}, %places: {index})"
    )


def accumulate(t, acc, depth, panel_depth, parts, load, extract, result, matmul="tmatmul"):
    """One tile of a product, through two panels in L1 and two slots in L0, as the vendor writes it.

    `load(side, panel, k)` and `extract(side, panel, slot, part)` emit the moves of the left or the
    right operand. `extract` returns the tiles that the matmul takes.
    """
    step = t.loop(0, depth, 2 * panel_depth)
    for panel in (0, 1):
        k = t.arith("addi", step, panel_depth * panel)
        t.flag("wait", "MTE1", "MTE2", panel)
        for side in (0, 1):
            load(side, panel, k)
            t.flag("set", "MTE2", "MTE1", side)
        for part in range(parts):
            slot, factors = (panel * parts + part) % 2, []
            t.flag("wait", "M", "MTE1", slot)
            for side in (0, 1):
                if part == 0:
                    t.flag("wait", "MTE2", "MTE1", side)
                factors += extract(side, panel, slot, part)
            if part == parts - 1:
                t.flag("set", "MTE1", "MTE2", panel)
            t.flag("set wait", "MTE1", "M", slot)
            if panel == part == 0:
                t.lines.append(f"scf.if {t.arith('cmpi eq,', step, 0)} {{")
                t.op(matmul, factors, acc)
                t.lines.append("} else {")
            t.op(f"{matmul}.acc", [acc, *factors], acc)
            if panel == part == 0:
                t.lines.append("}")
            t.flag("set", "M", "MTE1", slot)
    t.lines.append("}")
    t.flag("set wait", "M", "FIX", 0)
    t.op("tstore", [acc], result())
    t.flag("set wait", "FIX", "M", 0)


def extract_along_k(t, side, source, offset, tile):
    corner = (offset, 0) if side else (0, offset)
    t.op("textract", [source, *map(t.constant, corner)], tile)
    return tile


def gemm(n):
    """C = A times B transposed, n cubed, on 4 x 6 blocks of m128 n256 k64 with panels of k256."""
    t = Text()
    acc = t.tile(0, f"acc, 128x256xf32, {NZ}, fractal=1024")
    panels = [
        [t.tile(65536 * panel, f"mat, 128x256xf16, {NZ}") for panel in (0, 1)],
        [t.tile(131072 * (1 + panel), f"mat, 256x256xf16, {ZN}") for panel in (0, 1)],
    ]
    operands = "left, 128x64xf16, slayout=row_major", f"right, 64x256xf16, {ZN}"

    def load(side, panel, k):
        place = ((k, col), (256, 256), (1, n)) if side else ((row, k), (128, 256))
        t.op("tload", [t.window(("%a", "%b")[side], "f16", (n, n), *place)], panels[side][panel])

    def extract(side, panel, slot, part):
        tile = t.tile(32768 * slot, operands[side])
        return [extract_along_k(t, side, panels[side][panel], 64 * part, tile)]

    def result():
        return t.window("%c", "f32", (n, n), (row, col), (128, 256))

    for flag in BACKWARD:
        t.flag("set", *flag)
    row, col = t.share("remui", 4, n, 128), t.share("divui", 6, n, 256)
    accumulate(t, acc, n, 256, 4, load, extract, result)
    t.lines += "}}"
    for flag in BACKWARD:
        t.flag("wait", *flag)
    return t.module("cube", "gemm(%a: !pto.ptr<f16>, %b: !pto.ptr<f16>, %c: !pto.ptr<f32>)")


def loads(space, blocks, rows, cols, pitch=12288, slices=1, rounds=1, height=12288):
    """Reads a matrix of f16 into one tile, with no flag, going over each slice of it in rounds."""
    t, width = Text(), 12288 // slices
    tile = t.tile(0, f"{space}, {rows}x{cols}xf16" + f", {NZ}" * (space == "mat"))
    first = t.arith("muli", t.block(), height // blocks)
    left = t.loop(0, 12288, width)
    t.loop(0, rounds, 1)
    row = t.loop(first, t.arith("addi", first, height // blocks), rows)
    col = t.loop(left, t.arith("addi", left, width), cols)
    window = t.window("%x", "f16", (height, 12288), (row, col), (rows, cols), (pitch, 1))
    t.op("tload", [window], tile)
    t.lines += "}}}}"
    return t.module("cube" if space == "mat" else "vector", "loads(%x: !pto.ptr<f16>)")


def add(blocks, length, slots=1, size=8192 * 8192, by_element=False):
    """z = x + y in f16, in whole tiles. The vector core's scalar unit may do the sums."""
    t, steps = Text(), round(size / blocks / length / slots) * slots
    backward = [(*pipes, slot) for pipes in (("V", "MTE2"), ("MTE3", "V")) for slot in range(slots)]
    for flag in backward:
        t.flag("set", *flag)
    first = t.arith("muli", t.block(), steps)
    step = t.loop(first, t.arith("addi", first, steps), slots)
    for slot in range(slots):
        x, y, z = (t.tile(2 * length * (3 * slot + i), f"vec, 1x{length}xf16") for i in range(3))
        place = (blocks * steps, length), (t.arith("addi", step, slot), 0), (1, length)
        t.flag("wait", "V", "MTE2", slot)
        t.op("tload", [t.window("%x", "f16", *place)], x)
        t.op("tload", [t.window("%y", "f16", *place)], y)
        t.flag("set wait", "MTE2", "V", slot)
        t.flag("wait", "MTE3", "V", slot)
        if by_element:
            at = t.loop(0, length, 1)
            got = (f"pto.tgetval ins({v}, {at} : {t.types[v]}, index) outs : f16" for v in (x, y))
            wide = [t.value(f"arith.extf {t.value(each)} : f16 to f32") for each in got]
            total = t.value(f"arith.addf {', '.join(wide)} : f32")
            total = t.value(f"arith.truncf {total} : f32 to f16")
            t.lines += f"pto.tsetval ins({at}, {total} : index, f16) outs({z} : {t.types[z]})", "}"
        else:
            t.op("tadd", [x, y], z)
        t.flag("set", "V", "MTE2", slot)
        t.flag("set wait", "V", "MTE3", slot)
        t.op("tstore", [z], t.window("%z", "f16", *place))
        t.flag("set", "MTE3", "V", slot)
    t.lines.append("}")
    for flag in backward:
        t.flag("wait", *flag)
    return t.module("vector", f"add({', '.join(f'%{name}: !pto.ptr<f16>' for name in 'xyz')})")
