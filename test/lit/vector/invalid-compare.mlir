// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of comparisons and selections refuse.

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xi32>
func.func @wide_mask_elements(%x: !a, %y: !a, %dst: !b) {
  // expected-error@+1 {{takes i8 on A3, but dst is i32}}
  pto.tcmp ins(%x, %y : !a, !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 8x32xi8>
func.func @mask_rows_differ(%x: !a, %y: f32, %dst: !b) {
  // expected-error@+1 {{expects one number of valid rows, but src is 32 and dst is 8}}
  pto.tcmps ins(%x, %y : !a, f32) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x64xf32, valid=32x32>
!c = !pto.tile_buf<vec, 32x32xi8>
module attributes {pto.target_arch = "a5"} {
  func.func @shapes_differ_on_a5(%x: !a, %y: !b, %dst: !c) {
    // expected-error@+1 {{expects one shape, but src0 is 32x32 and src1 is 32x64}}
    pto.tcmp ins(%x, %y : !a, !b) outs(%dst : !c)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @float_mask(%x: !a, %y: !a, %z: !a, %dst: !a) {
  // expected-error@+1 {{takes i8 on A3, but mask is f32}}
  pto.tsel ins(%x, %y, %z : !a, !a, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi8>
!b = !pto.tile_buf<vec, 32x32xf32>
!c = !pto.tile_buf<vec, 32x32xf16>
func.func @narrow_scratch_elements(%x: !a, %y: !b, %z: !b, %w: !c, %dst: !b) {
  // expected-error@+1 {{takes i32, f32 on A3, but tmp is f16}}
  pto.tsel ins(%x, %y, %z, %w : !a, !b, !b, !c) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi8>
!b = !pto.tile_buf<vec, 32x32xf32>
!c = !pto.tile_buf<vec, 1x8xf32>
func.func @scratch_shorter_than_a_row(%x: !a, %y: !b, %z: !c, %w: f32, %dst: !b) {
  // expected-error@+1 {{needs 128 bytes in tmp, which has 32}}
  pto.tsels ins(%x, %y, %z, %w : !a, !b, !c, f32) outs(%dst : !b)
  return
}
