"""Kernels that the vendor measured and that play no part in the fit, in PTO text.

Each has the tiles, transfers, ops and flags of its original, in hw-native-sys/pto-isa unless it
says otherwise. They exist to be timed, and do not all compute their originals' values.
"""

from functools import partial

from measured_kernels import BACKWARD, NZ, ZN, Text, accumulate, extract_along_k

E8M0, FP4, FP8 = "!pto.f8E8M0", "!pto.f4E2M1x2", "f8E5M2"


def convolution(planes, height, width, channels):
    """`kernels/manual/a2a3/conv2d_forward`: 3 x 3 on four images, each shared by six blocks.

    A `textract` of the same bytes stands in for img2col. The weights and the result are plain
    matrices, whose rows fill whole granules as the original's longer runs do.
    """
    t, pixels = Text(), height * width
    acc = t.tile(0, f"acc, 128x256xf32, {NZ}, fractal=1024")
    weights = [t.tile(131072 * (1 + panel), f"mat, 144x256xf16, {NZ}") for panel in (0, 1)]
    patches = [t.tile(65536 * panel, f"mat, 128x144xf16, {NZ}") for panel in (0, 1)]
    operands = "left, 128x48xf16, slayout=row_major", f"right, 48x256xf16, {ZN}"

    def load(top, rows, side, panel, k):
        if side:
            window = t.window("%k", "f16", (144 * planes, channels), (k, col), (144, 256))
            return t.op("tload", [window], weights[panel])
        plane = t.arith("addi", t.arith("muli", image, planes), t.arith("divui", k, 144))
        corner = t.arith("addi", t.arith("muli", plane, pixels), top * width), 0
        window = t.window("%x", "f16", (4 * planes * pixels, 16), corner, (rows * width, 16))
        return t.op("tload", [window], t.tile(65536 * panel, f"mat, {rows * width}x16xf16, {NZ}"))

    def extract(side, panel, slot, part):
        tile = t.tile(32768 * slot, operands[side])
        return [extract_along_k(t, side, (patches, weights)[side][panel], 48 * part, tile)]

    def result(first):
        corner = t.arith("addi", t.arith("muli", image, pixels), first), col
        return t.window("%y", "f16", (4 * pixels, channels), corner, (128, 256))

    for flag in BACKWARD:
        t.flag("set", *flag)
    image = t.arith("remui", t.block(), 4)
    for first in range(0, pixels, 128):
        top, bottom = max(first // width - 1, 0), min((first + 127) // width + 1, height - 1)
        col, loads = t.share("divui", 6, channels, 256), partial(load, top, bottom - top + 1)
        accumulate(t, acc, 144 * planes, 144, 3, loads, extract, partial(result, first))
        t.lines.append("}")
    for flag in BACKWARD:
        t.flag("wait", *flag)
    return t.module("cube", "conv(%x: !pto.ptr<f16>, %k: !pto.ptr<f16>, %y: !pto.ptr<f16>)")


def mx_matmul(format, m, k, n):
    """`kernels/manual/a5/matmul_mx{fp8,fp4}_performance`, on 4 x 8 blocks.

    Scales are loaded as plain bytes with the original's rows and strides. A ragged shape is timed
    as the whole tiles that cover it. `matmul_mxfp4_basic_api_high_performance` in hicann/asc-devkit
    has the same tiles and transfers.
    """
    t = Text()
    # Each step takes 128 bytes along k. Shapes count values, and offsets in GM count bytes.
    dtype, per_byte, rows, parts, scales = {
        "fp8": (FP8, 1, 128, 4, 128),
        "fp4": (FP4, 2, 256, 2, 64),
    }[format]
    m, n, groups, depth = m + -m % (4 * rows), n + -n % 2048, k // 32, k // per_byte
    panel_depth, step, step_scales = 128 * parts, 128 * per_byte, 4 * per_byte
    values = step * parts
    acc = t.tile(0, f"acc, {rows}x256xf32, {NZ}, fractal=1024")
    scale_layouts = "slayout=row_major", "blayout=col_major, slayout=col_major"

    def shape(side, along_k):
        return (along_k, 256) if side else (rows, along_k)

    def tile(side, address, space, along_k, element, layouts=(NZ, ZN), fractal=512):
        height, width = shape(side, along_k)
        text = f"{space}, {height}x{width}x{element}, {layouts[side]}, fractal={fractal}"
        return t.tile(address, text)

    def panel_of(side, panel):
        return tile(side, 131072 * side + 65536 * (1 + side) * panel, "mat", values, dtype)

    def window(pointer, element, side, pitch, start, along_k):
        whole = (pitch + along_k, n) if side else (m, pitch + along_k)
        corner, strides = ((start, col), (1, pitch)) if side else ((row, start), (pitch, 1))
        return t.window(pointer, element, whole, corner, shape(side, along_k), strides)

    def load(side, panel, at):
        source = window(("%a", "%b")[side], dtype, side, depth, at, values)
        t.op("tload", [source], panel_of(side, panel))
        if panel == 0:
            group = t.arith("divui", at, 32 // per_byte)
            t.lines.append(f"scf.if {t.arith('cmpi eq,', t.arith('remui', group, scales), 0)} {{")
            source = window(("%sa", "%sb")[side], "i8", side, groups, group, scales)
            t.op("tload", [source], tile(side, 393216 + 32768 * side, "mat", scales, "i8"))
            t.lines.append("}")

    def extract(side, panel, slot, part):
        data = tile(side, 32768 * slot, ("left", "right")[side], step, dtype)
        held = tile(side, 393216 + 32768 * side, "mat", scales, E8M0, scale_layouts, 32)
        scale = tile(side, 2048 * slot, "scaling", step_scales, E8M0, scale_layouts, 32)
        return [
            extract_along_k(t, side, panel_of(side, panel), step * part, data),
            extract_along_k(t, side, held, step_scales * part, scale),
        ]

    def result():
        return t.window("%c", "bf16", (m, n), (row, col), (rows, 256))

    for flag in BACKWARD:
        t.flag("set", *flag)
    row, col = t.share("remui", 4, m, rows), t.share("divui", 8, n, 256)
    accumulate(t, acc, depth, panel_depth, parts, load, extract, result, "tmatmul.mx")
    t.lines += "}}"
    for flag in BACKWARD:
        t.flag("wait", *flag)
    data, scale = f"!pto.ptr<{dtype}>", "!pto.ptr<i8>"
    return t.module(
        "cube", f"mx(%a: {data}, %b: {data}, %sa: {scale}, %sb: {scale}, %c: !pto.ptr<bf16>)"
    )


def queued_gemm(blocks):
    """`kernels/manual/{a2a3,a5}/gemm_ar` with no all-reduce: 43 x 6 tiles, each queued when done.

    The order of the tiles is left straight, where the original turns back in every other row.
    """
    t, (m, k, n) = Text(), (5504, 6144, 1536)
    acc = t.tile(0, f"acc, 128x256xf32, {NZ}, fractal=1024")
    panels = [
        [t.tile(65536 * panel, f"mat, 128x256xf16, {NZ}") for panel in (0, 1)],
        [t.tile(131072 * (1 + panel), f"mat, 256x256xf16, {ZN}") for panel in (0, 1)],
    ]
    operands = "left, 128x64xf16, slayout=row_major", f"right, 64x256xf16, {ZN}"

    def load(side, panel, at):
        place = ((k, n), (at, col), (256, 256), (1, k)) if side else ((m, k), (row, at), (128, 256))
        t.op("tload", [t.window(("%a", "%b")[side], "f16", *place)], panels[side][panel])

    def extract(side, panel, slot, part):
        tile = t.tile(32768 * slot, operands[side])
        return [extract_along_k(t, side, panels[side][panel], 64 * part, tile)]

    def start_of(block):
        each, left = divmod(43 * 6, blocks)
        return t.arith("addi", t.arith("muli", block, each), t.arith("minsi", block, left))

    for flag in BACKWARD:
        t.flag("set", *flag)
    block = t.block()
    tile = t.loop(start_of(block), start_of(t.arith("addi", block, 1)), 1)
    row, col = (
        t.arith("muli", t.arith(op, tile, 6), size) for op, size in (("divui", 128), ("remui", 256))
    )
    result = partial(t.window, "%c", "f16", (m, n), (row, col), (128, 256))
    accumulate(t, acc, k, 256, 4, load, extract, result)
    t.lines.append("pto.barrier <PIPE_ALL>")
    for line in (0, 1):  # The queue's slot, and then its count.
        at = t.arith("addi", t.arith("muli", block, 32), 16 * line)
        t.lines.append(
            f"pto.store {t.constant(1, 'i32')}, %queue[{at}] : !pto.ptr<i32>, index, i32"
        )
        t.lines.append("pto.cmo.cacheinvalid all #pto.address_space<gm>")
    t.lines.append("}")
    for flag in BACKWARD:
        t.flag("wait", *flag)
    half = ", ".join(f"%{name}: !pto.ptr<f16>" for name in "abc")
    return t.module("cube", f"queued_gemm({half}, %queue: !pto.ptr<i32>)")


def devkit_gemm(rows, parts, width, share):
    """`matmul_basic_api_high_performance` in hicann/asc-devkit: 8192 cubed in f16, on 4 x N blocks.

    A block takes `share` rows at a time and `width` columns. A panel of A has `parts` steps of 64,
    and one of B has four. Its unit flags let the next product follow a store without waiting.
    """
    t, n, steps = Text(), 8192, (parts, 4)
    acc = t.tile(0, f"acc, {rows}x256xf32, {NZ}, fractal=1024")
    shapes = f"{rows}x{64 * parts}xf16, {NZ}", f"256x256xf16, {ZN}"
    operands = f"left, {rows}x64xf16, slayout=row_major", f"right, 64x256xf16, {ZN}"

    def panel(side, number):
        return t.tile(131072 * (2 * side + number % 2), f"mat, {shapes[side]}")

    def flag(action, pipes, side, number):
        t.flag(action, *pipes.split(), 2 * side + number % 2)

    def load(side, number):
        depth = 64 * steps[side]
        place = ((depth * number, col), (depth, 256), (1, n))
        place = place if side else ((row, depth * number), (rows, depth))
        flag("wait", "MTE1 MTE2", side, number)
        t.op("tload", [t.window(("%a", "%b")[side], "f16", (n, n), *place)], panel(side, number))
        flag("set", "MTE2 MTE1", side, number)

    backward = [*BACKWARD, ("MTE1", "MTE2", 2), ("MTE1", "MTE2", 3)]
    for each in backward:
        t.flag("set", *each)
    top = t.loop(t.arith("muli", t.arith("remui", t.block(), 4), share), n, 4 * share)
    left = t.arith("muli", t.arith("divui", t.block(), 4), width)
    col = t.loop(left, t.arith("minsi", t.arith("addi", left, width), n), 256)
    row = t.loop(top, t.arith("addi", top, share), rows)
    load(0, 0), load(1, 0)
    for step in range(n // 64):
        slot, factors = step % 2, []
        t.flag("wait", "M", "MTE1", slot)
        for side, (number, part) in enumerate(divmod(step, each) for each in steps):
            flag("wait" * (part == 0), "MTE2 MTE1", side, number)
            tile = t.tile(32768 * slot, operands[side])
            factors.append(extract_along_k(t, side, panel(side, number), 64 * part, tile))
            flag("set" * (part == steps[side] - 1), "MTE1 MTE2", side, number)
        t.flag("set wait", "MTE1", "M", slot)
        t.op(*(("tmatmul.acc", [acc, *factors]) if step else ("tmatmul", factors)), acc)
        t.flag("set", "M", "MTE1", slot)
        for side in (1, 0):
            done, part = divmod(step + 1, steps[side])
            if (step == 0 or part == 0) and done + 1 < n // 64 // steps[side]:
                load(side, done + 1)
    t.flag("set wait", "M", "FIX", 0)
    t.op("tstore", [acc], t.window("%c", "f16", (n, n), (row, col), (rows, 256)))
    t.lines += "}}}"
    for each in backward:
        t.flag("wait", *each)
    return t.module("cube", f"gemm({', '.join(f'%{name}: !pto.ptr<f16>' for name in 'abc')})")


_SLOTS, _AHEAD = 8, 4
_SCORES, _WEIGHTS, _VALUES = 0, 2, 4
"""The cross-core flag of each ring. The next id hands a slot back."""


def attention(keys):
    """`demos/torch_jit/flash_atten`: 128 queries a block, and 256 keys a step.

    Scores, weights and weighted values pass through rings of 8 slots in GM, and the scores run 4
    steps ahead. Its unit flags let a product follow the last one's store through the accumulator,
    block by block, so here the store waits for the product, and the next product for nothing.
    """
    t, steps = Text(), keys // 256
    t.top.append("pto.set_ffts %ffts : !pto.ptr<i64>")
    for kind, body in ("cube", _attention_on_cube), ("vector", _attention_on_vectors):
        t.lines.append(f"pto.section.{kind} {{")
        body(t, steps, t.arith("muli", t.block(), 128))
        t.lines.append("}")
    half = ", ".join(f"%{name}: !pto.ptr<f16>" for name in ("q", "k", "v", "p"))
    full = ", ".join(f"%{name}: !pto.ptr<f32>" for name in ("s", "pv", "out"))
    return t.module(None, f"attention({half}, {full}, %ffts: !pto.ptr<i64>)")


def _cross(t, action, pipe, flag, when=True):
    if when:
        t.lines.append(f"pto.sync.{action} <PIPE_{pipe}>, {flag}")


def _rows(t, pointer, dtype, first, count):
    return t.window(pointer, dtype, (1 << 20, 128), (first, 0), (count, 128))


def _in_ring(t, pointer, dtype, first, step, half, count, skipped=0):
    """Each slot has two halves of 128 rows, and each block has its own slots."""
    base = t.arith("addi", t.arith("muli", first, 2 * _SLOTS), skipped)
    row = t.arith("addi", base, 256 * (step % _SLOTS) + 128 * half)
    return _rows(t, pointer, dtype, row, count)


def _attention_on_cube(t, steps, first):
    def mat(number, layout=NZ):
        return t.tile(32768 * number, f"mat, 128x128xf16, {layout}")

    def multiply(a, b, buffer, acc, *, starts=True, ends=True):
        nonlocal products
        slot, products = products % 2, products + 1
        total = t.tile(65536 * acc, f"acc, 128x128xf32, {NZ}, fractal=1024")
        left = t.tile(32768 * slot, "left, 128x128xf16, slayout=row_major")
        right = t.tile(32768 * slot, f"right, 128x128xf16, {ZN}")
        t.flag("set wait", "MTE2", "MTE1", 0)
        t.flag("wait", "M", "MTE1", slot)
        factors = [extract_along_k(t, 0, a, 0, left), extract_along_k(t, 1, b, 0, right)]
        t.flag("set wait", "MTE1", "M", slot)
        t.op(*(("tmatmul", factors) if starts else ("tmatmul.acc", [total, *factors])), total)
        t.flag("set", "M", "MTE1", slot)
        t.flag("set", "MTE1", "MTE2", buffer)
        t.flag("set wait" * ends, "M", "FIX", 0)
        return total

    def scores(step, half, acc):
        t.flag("wait", "MTE1", "MTE2", half)
        if step == half == 0:
            t.op("tload", [_rows(t, "%q", "f16", first, 128)], mat(0))
        corner = 0, 256 * step + 128 * half
        keys = t.window("%k", "f16", (128, 1 << 20), corner, (128, 128), (1, 128))
        t.op("tload", [keys], mat(1 + half, ZN))
        total = multiply(mat(0), mat(1 + half, ZN), half, acc)
        _cross(t, "wait", "FIX", _SCORES + 1, half == 0 and step >= _SLOTS)
        t.op("tstore", [total], _in_ring(t, "%s", "f32", first, step, half, 128))
        _cross(t, "set", "FIX", _SCORES, half == 1)

    def values(step, half):
        t.flag("wait", "MTE1", "MTE2", 2 + half)
        t.op("tload", [_rows(t, "%v", "f16", 256 * step + 128 * half, 128)], mat(5 + half))
        _cross(t, "wait", "MTE2", _WEIGHTS, half == 0)
        t.op("tload", [_in_ring(t, "%p", "f16", first, step, half, 128)], mat(3 + half))
        _cross(t, "set", "MTE2", _WEIGHTS + 1, half == 1)
        total = multiply(mat(3 + half), mat(5 + half), 2 + half, 1, starts=not half, ends=half)
        if half:
            _cross(t, "wait", "FIX", _VALUES + 1, step >= _SLOTS)
            t.op("tstore", [total], _in_ring(t, "%pv", "f32", first, step, 0, 128))
            _cross(t, "set", "FIX", _VALUES)

    products = 0
    backward = [*BACKWARD, ("MTE1", "MTE2", 2), ("MTE1", "MTE2", 3)]
    for flag in backward:
        t.flag("set", *flag)
    for step in range(-_AHEAD, steps):
        for half in (0, 1):
            if step + _AHEAD < steps:
                scores(step + _AHEAD, half, acc=half if step < 0 else 0)
            if step >= 0:
                values(step, half)
    for flag in backward:
        t.flag("wait", *flag)
    for flag in [_SCORES, _VALUES] * min(steps, _SLOTS):
        _cross(t, "wait", "FIX", flag + 1)


def _attention_on_vectors(t, steps, first):
    def column(number, rows=32):
        return t.tile(180224 + 256 * number, f"vec, {rows}x1xf32, blayout=col_major")

    def run(*ops):
        """Each is a name, its sources and its destination. None is a barrier."""
        for op in ops:
            t.op(op[0], op[1:-1], op[-1]) if op else t.barrier()

    def softmax(step, part, slot):
        skipped = t.arith("addi", top, 32 * part)
        t.flag("wait", "V", "MTE2", slot)
        _cross(t, "wait", "MTE2", _SCORES, part == 0)
        for half in (0, 1):
            to = t.tile(32768 * slot + 512 * half, "vec, 32x256xf32, valid=32x128")
            t.op("tload", [_in_ring(t, "%s", "f32", first, step, half, 32, skipped)], to)
        _cross(t, "set", "MTE2", _SCORES + 1, part == 1)
        t.flag("set wait", "MTE2", "V", 0)
        t.flag("wait", "MTE3", "V", slot)
        x, tmp = t.tile(32768 * slot, "vec, 32x256xf32"), t.tile(65536, "vec, 32x256xf32")
        narrow = t.tile(98304 + 16384 * slot, "vec, 32x256xf16")
        peak, best, factor, added, mass = (
            t.tile(180224 + 256 * number, "vec, 1x32xf32") for number in range(5)
        )
        run(("trowmax", x, tmp, column(0)), None)
        if step == 0:
            run(("trowexpandsub", x, column(0), x), ("tmuls", x, scale, x), ("texp", x, x), None)
            run(("trowsum", x, tmp, column(4)), ("tcvt", x, narrow))
        else:
            run(("tmax", peak, best, peak), None, ("tsub", best, peak, factor), None)
            run(("tmuls", peak, scale, best), None, ("trowexpandsub", x, column(0), x))
            run(("tmuls", factor, scale, factor), ("tmuls", x, scale, x))
            run(("texp", factor, factor), ("texp", x, x), ("tcvt", x, narrow), None)
            run(("tmul", factor, mass, mass), ("trowsum", x, tmp, column(3)), None)
            run(("tadd", mass, added, mass))
        t.flag("set", "V", "MTE2", slot)
        t.flag("set wait", "V", "MTE3", 0)
        _cross(t, "wait", "MTE3", _WEIGHTS + 1, part == 0 and step >= _SLOTS)
        for half in (0, 1):
            held = t.tile(98304 + 16384 * slot + 256 * half, "vec, 32x256xf16, valid=32x128")
            t.op("tstore", [held], _in_ring(t, "%p", "f16", first, step, half, 32, skipped))
        _cross(t, "set", "MTE3", _WEIGHTS, part == 1)
        t.flag("set", "MTE3", "V", slot)

    def update(step, slot):
        total, more = (t.tile(at, "vec, 64x128xf32") for at in (139264, 32768 * slot))
        _cross(t, "wait", "MTE2", _VALUES)
        t.flag("wait", "V", "MTE2", slot)
        t.op("tload", [_in_ring(t, "%pv", "f32", first, step, 0, 64, top)], more if step else total)
        t.flag("set wait", "MTE2", "V", 0)
        if step:
            run(("trowexpandmul", total, column(2, 64), total), ("tadd", total, more, total))
        if step == steps - 1:
            run(("trowexpanddiv", total, column(4, 64), total))
        t.flag("set", "V", "MTE2", slot)
        _cross(t, "set", "MTE2", _VALUES + 1)
        if step == steps - 1:
            t.flag("set wait", "V", "MTE3", 0)
            t.op("tstore", [total], _rows(t, "%out", "f32", t.arith("addi", first, top), 64))

    top, scale, turn = t.arith("muli", t.block("subblock"), 64), t.constant(128**-0.5, "f32"), 0
    backward = [(*pipes, slot) for pipes in (("V", "MTE2"), ("MTE3", "V")) for slot in (0, 1)]
    for flag in backward:
        t.flag("set", *flag)
    for step in range(-_AHEAD, steps):
        stages = [partial(softmax, step + _AHEAD, part) for part in (0, 1) if step + _AHEAD < steps]
        for stage in stages + [partial(update, step)] * (step >= 0):
            stage(turn % 2)
            turn += 1
    for flag in backward:
        t.flag("wait", *flag)
    for _ in range(min(steps, _SLOTS)):
        _cross(t, "wait", "MTE3", _WEIGHTS + 1)
