// On A3, products into one accumulator need a barrier unless it has ten fractals or more.
// RUN: not ptoc check %s --mode manual 2>&1 | filecheck %s
!left = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!right9 = !pto.tile_buf<right, 16x144xf16, slayout=col_major>
!right10 = !pto.tile_buf<right, 16x160xf16, slayout=col_major>
!acc9 = !pto.tile_buf<acc, 16x144xf32, blayout=col_major, slayout=row_major, fractal=1024>
!acc10 = !pto.tile_buf<acc, 16x160xf32, blayout=col_major, slayout=row_major, fractal=1024>

// CHECK: error: race: pto.tmatmul.acc on PIPE_M {{.*}} %c while PIPE_M may still be writing
// CHECK: help: add `pto.barrier <PIPE_M>`
// CHECK: @nine: 1 fault
func.func @nine(%a: !left, %b: !right9, %c: !acc9) {
  pto.tmatmul ins(%a, %b : !left, !right9) outs(%c : !acc9)
  pto.tmatmul.acc ins(%c, %a, %b : !acc9, !left, !right9) outs(%c : !acc9)
  return
}

// CHECK: @ten: proved
func.func @ten(%a: !left, %b: !right10, %c: !acc10) {
  pto.tmatmul ins(%a, %b : !left, !right10) outs(%c : !acc10)
  pto.tmatmul.acc ins(%c, %a, %b : !acc10, !left, !right10) outs(%c : !acc10)
  return
}
