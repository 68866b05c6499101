// RUN: ptoc-opt %s -p pto-legalize | filecheck %s
// Only the factor whose pitch may be short becomes compact.
// CHECK:      tile_buf<left, {{.*}}compact=1>
// CHECK-NEXT: tile_buf<right, {{.*}}slayout=col_major>
!left = !pto.tile_buf<left, 32x64xf16, valid=?x?, slayout=row_major>
!right = !pto.tile_buf<right, 64x32xf16, valid=?x?, slayout=col_major>
!acc = !pto.tile_buf<acc, 32x32xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @tail(%k: index) {
  %c32 = arith.constant 32 : index
  %l = pto.alloc_tile valid_row = %c32 valid_col = %k : !left
  %r = pto.alloc_tile valid_row = %k valid_col = %c32 : !right
  %c = pto.alloc_tile : !acc
  pto.tmatmul ins(%l, %r : !left, !right) outs(%c : !acc)
  return
}
