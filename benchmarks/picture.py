"""Draws a loop before and after double buffering.

python benchmarks/picture.py > docs/images/double-buffering.svg
"""

import ptoc
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program
from ptoc.passes.planning.plan_memory import PlanMemoryPass

WIDTH, LEFT, RIGHT, LANE, PANEL = 760, 96, 14, 22, 106
LANES = {"MTE2": ("load", 212), "V": ("compute", 148), "MTE3": ("store", 34)}

SOFTMAX = """
!tile = !pto.tile_buf<vec, 8x768xf32>
!column = !pto.tile_buf<vec, 8x1xf32, blayout=col_major>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<8x768xf32>
func.func @softmax(%x: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %rows = arith.constant 64 : index
  %cols = arith.constant 768 : index
  %view = pto.make_tensor_view %x, shape = [%rows, %cols], strides = [%cols, %c1] : !view
  %t = pto.alloc_tile : !tile
  %tmp = pto.alloc_tile : !tile
  %row = pto.alloc_tile : !column
  scf.for %i = %c0 to %rows step %c8 {
    %part = pto.partition_view %view, offsets = [%i, %c0], sizes = [%c8, %cols] : !view -> !part
    pto.tload ins(%part : !part) outs(%t : !tile)
    pto.trowmax ins(%t, %tmp : !tile, !tile) outs(%row : !column)
    pto.trowexpandsub ins(%t, %row : !tile, !column) outs(%t : !tile)
    pto.texp ins(%t : !tile) outs(%t : !tile)
    pto.trowsum ins(%t, %tmp : !tile, !tile) outs(%row : !column)
    pto.trowexpanddiv ins(%t, %row : !tile, !column) outs(%t : !tile)
    pto.tstore ins(%t : !tile) outs(%part : !part)
  }
  return
}
"""


def panel(title, result, top, scale):
    timeline = result.timeline
    time = timeline.cycles / result.costs.gigahertz / 1000
    yield (
        f'<text x="12" y="{top + 20}"><tspan font-weight="bold">{title}:</tspan> '
        f"{time:.1f} µs modelled, without the launch</text>"
    )
    for row, (pipe, (label, hue)) in enumerate(LANES.items()):
        y = top + 30 + row * LANE
        yield f'<text x="12" y="{y + 14}" fill="#626c7c">{label} ({pipe})</text>'
        yield f'<path d="M{LEFT} {y}H{WIDTH - RIGHT}v{LANE - 3}H{LEFT}z" fill="#f1f3f7"/>'
        boxes = "".join(
            f"M{LEFT + span.start * scale:.1f} {y}h{width:.1f}v{LANE - 3}h{-width:.1f}z"
            for span in timeline.spans
            if result.lanes[span.thread] == pipe
            for width in [(span.end - span.start) * scale - 0.6]
        )
        yield f'<path d="{boxes}" fill="hsl({hue}, 62%, 55%)"/>'


def picture():
    # Tiles that already have addresses are synchronised, but not double-buffered.
    placed = ptoc.parse(SOFTMAX)
    PlanMemoryPass().run(placed)
    before, after = (profile(Program(ptoc.compile(k).function), ()) for k in (placed, SOFTMAX))
    scale = (WIDTH - LEFT - RIGHT) / before.timeline.cycles
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{2 * PANEL + 4}" '
            'font-family="system-ui, sans-serif" font-size="12" fill="#1c2330">',
            "<title>The pipes of a row softmax, before and after double buffering</title>",
            '<rect width="100%" height="100%" rx="6" fill="white"/>',
            *panel("Row softmax, as written", before, 0, scale),
            *panel("Double-buffered by ptoc", after, PANEL, scale),
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(picture())
