"""The two kernels that the vendor measured on A3, op for op and flag for flag, in PTO text.

They follow `kernels/manual/a2a3/{topk,gemm_performance}` in hw-native-sys/pto-isa, and exist to be
timed. The top-k kernel keeps the original's races, so it is not one to copy.
"""

from itertools import count


class Text:
    """A function body, which makes its constants, tiles and windows on demand."""

    def __init__(self):
        self.top, self.lines, self.types = [], [], {}
        self._numbers = count()

    def value(self, definition, type=None, *, top=False):
        name = f"%v{next(self._numbers)}"
        (self.top if top else self.lines).append(f"{name} = {definition}")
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

    def block(self):
        return self.value(f"arith.index_cast {self.value('pto.get_block_idx')} : i64 to index")

    def module(self, kind, signature):
        head = (
            f"func.func @{signature} attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{"
        )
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


def gemm(n):
    """C = A times B transposed, n cubed, on 4 x 6 blocks of m128 n256 k64 with panels of k256."""
    t = Text()
    nz, zn = "blayout=col_major, slayout=row_major", "blayout=row_major, slayout=col_major"
    acc = t.tile(0, f"acc, 128x256xf32, {nz}, fractal=1024")
    backward = [(*pipes, slot) for pipes in (("MTE1", "MTE2"), ("M", "MTE1")) for slot in (0, 1)]
    for flag in backward:
        t.flag("set", *flag)
    top = t.arith("muli", t.arith("remui", t.block(), 4), n // 4)
    side = t.arith("muli", t.arith("divui", t.block(), 4), n // 6)
    row = t.loop(top, t.arith("addi", top, n // 4), 128)
    col = t.loop(side, t.arith("addi", side, n // 6), 256)
    depth = t.loop(0, n, 512)
    for panel in (0, 1):
        k = t.arith("addi", depth, 256 * panel)
        a = t.tile(65536 * panel, f"mat, 128x256xf16, {nz}")
        b = t.tile(131072 * (1 + panel), f"mat, 256x256xf16, {zn}")
        t.flag("wait", "MTE1", "MTE2", panel)
        t.op("tload", [t.window("%a", "f16", (n, n), (row, k), (128, 256))], a)
        t.flag("set", "MTE2", "MTE1", 0)
        t.op("tload", [t.window("%b", "f16", (n, n), (k, col), (256, 256), (1, n))], b)
        t.flag("set", "MTE2", "MTE1", 1)
        for part in range(4):
            slot, zero, offset = part % 2, t.constant(0), t.constant(64 * part)
            left = t.tile(32768 * slot, "left, 128x64xf16, slayout=row_major")
            right = t.tile(32768 * slot, f"right, 64x256xf16, {zn}")
            t.flag("wait", "M", "MTE1", slot)
            for event, ins, out in ((0, [a, zero, offset], left), (1, [b, offset, zero], right)):
                if part == 0:
                    t.flag("wait", "MTE2", "MTE1", event)
                t.op("textract", ins, out)
            if part == 3:
                t.flag("set", "MTE1", "MTE2", panel)
            t.flag("set wait", "MTE1", "M", slot)
            if panel == part == 0:
                t.lines.append(f"scf.if {t.arith('cmpi eq,', depth, 0)} {{")
                t.op("tmatmul", [left, right], acc)
                t.lines.append("} else {")
            t.op("tmatmul.acc", [acc, left, right], acc)
            if panel == part == 0:
                t.lines.append("}")
            t.flag("set", "M", "MTE1", slot)
    t.lines.append("}")
    t.flag("set wait", "M", "FIX", 0)
    t.op("tstore", [acc], t.window("%c", "f32", (n, n), (row, col), (128, 256)))
    t.flag("set wait", "FIX", "M", 0)
    t.lines += "}}"
    for flag in backward:
        t.flag("wait", *flag)
    return t.module("cube", "gemm(%a: !pto.ptr<f16>, %b: !pto.ptr<f16>, %c: !pto.ptr<f32>)")
