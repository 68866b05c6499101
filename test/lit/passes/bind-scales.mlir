// RUN: ptoc-opt %s -p pto-bind-scales | filecheck %s
!lhs = !pto.tile_buf<left, 16x64xf8E4M3FN, blayout=col_major, slayout=row_major>
!rhs = !pto.tile_buf<right, 64x16xf8E4M3FN, slayout=col_major>
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!zz1 = !pto.tile_buf<mat, 16x2x!pto.f8E8M0, slayout=row_major, fractal=32>
!zz0 = !pto.tile_buf<scaling, 16x2x!pto.f8E8M0, slayout=row_major, fractal=32>
!nn1 = !pto.tile_buf<mat, 2x16x!pto.f8E8M0, blayout=col_major, slayout=col_major, fractal=32>
!nn0 = !pto.tile_buf<scaling, 2x16x!pto.f8E8M0, blayout=col_major, slayout=col_major, fractal=32>
module attributes {pto.target_arch = "a5"} {
  // Scales are bound before they are written, whether the author bound them late or not at all.
  func.func @product(%a: !lhs, %b: !rhs, %sa1: !zz1, %sb1: !nn1, %c: !acc) {
    %sa = pto.alloc_tile : !zz0
    %sb = pto.alloc_tile : !nn0
    // CHECK:      pto.tget_scale_addr ins(%a {{.*}} outs(%sa
    // CHECK-NEXT: pto.tmov ins(%sa1
    // CHECK-NEXT: pto.tget_scale_addr ins(%b {{.*}} outs(%sb
    // CHECK-NEXT: pto.tmov ins(%sb1
    // CHECK-NEXT: pto.tmatmul.mx
    pto.tmov ins(%sa1 : !zz1) outs(%sa : !zz0)
    pto.tmov ins(%sb1 : !nn1) outs(%sb : !nn0)
    pto.tget_scale_addr ins(%b : !rhs) outs(%sb : !nn0)
    pto.tmatmul.mx ins(%a, %sa, %b, %sb : !lhs, !zz0, !rhs, !nn0) outs(%c : !acc)
    return
  }
}
