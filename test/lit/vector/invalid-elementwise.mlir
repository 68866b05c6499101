// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of elementwise ops refuse.

!a = !pto.tile_buf<vec, 32x32xbf16>
func.func @bf16_needs_a5(%x: !a, %y: !a, %dst: !a) {
  // expected-error@+1 {{takes i16, i32, f16, f32 on A3, but src0 is bf16}}
  pto.tadd ins(%x, %y : !a, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf16>
func.func @mixed_types(%x: !a, %y: !b, %dst: !a) {
  // expected-error@+1 {{expects one element type, but src0 is f32 and src1 is f16}}
  pto.tsub ins(%x, %y : !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf32, valid=5x32>
func.func @valid_shapes_differ(%x: !a, %y: !b, %dst: !a) {
  // expected-error@+1 {{expects one valid shape, but src0 is 32x32 and src1 is 5x32}}
  pto.tmul ins(%x, %y : !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, blayout=col_major>
!b = !pto.tile_buf<vec, 32x32xf32>
func.func @column_major(%x: !a, %y: !b, %dst: !b) {
  // expected-error@+1 {{expects src0 to be row-major}}
  pto.tmax ins(%x, %y : !a, !b) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<mat, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf32>
func.func @outside_ub(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects src in vec, not in mat}}
  pto.texp ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi32>
func.func @index_as_scalar(%x: !a, %y: index, %dst: !a) {
  // expected-error@+1 {{operand 'scalar' at position 1 does not verify: expected an integer or a float, not index}}
  pto.tadds ins(%x, %y : !a, index) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @two_tiles(%x: !a, %y: !a, %dst: !a) {
  // expected-error@+1 {{expects one tile and one scalar, in either order}}
  pto.tdivs ins(%x, %y : !a, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
module attributes {pto.target_arch = "a5"} {
  func.func @add_relu_on_a5(%x: !a, %y: !a, %dst: !a) {
    // expected-error@+1 {{does not exist on A5: use pto.tadd, then pto.trelu}}
    pto.taddrelu ins(%x, %y : !a, !a) outs(%dst : !a)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 1x72xf32>
func.func @short_remainder_scratch(%x: !a, %y: !a, %z: !b, %dst: !a) {
  // expected-error@+1 {{needs 80 columns in tmp}}
  pto.trem ins(%x, %y, %z : !a, !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @precise_power_on_a3(%x: !a, %y: !a, %dst: !a) {
  // expected-error@+1 {{has no high_precision form on A3}}
  pto.tpow ins(%x, %y : !a, !a) outs(%dst : !a) {precisionType = #pto<pow_precision high_precision>}
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi32>
func.func @integer_power_with_scratch(%x: !a, %y: i32, %z: !a, %dst: !a) {
  // expected-error@+1 {{takes no tmp with integers}}
  pto.tpows ins(%x, %y, %z : !a, i32, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xui8>
func.func @mask_scratch_needs_an_extra_row(%x: !a, %y: !a, %z: !b, %dst: !a) {
  // expected-error@+1 {{needs 33 rows in tmp}}
  pto.tprelu ins(%x, %y, %z : !a, !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @scalar_of_another_type(%x: f16, %dst: !a) {
  // expected-error@+1 {{expects a scalar of type f32, not f16}}
  pto.texpands ins(%x : f16) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf16>
func.func @narrowing_axpy(%x: !a, %y: f32, %dst: !b) {
  // expected-error@+1 {{expects one element type, but src is f32 and dst is f16}}
  pto.taxpy ins(%x, %y : !a, f32) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf16>
func.func @f16_slope(%x: !a, %y: f16, %dst: !a) {
  // expected-error@+1 {{expects the slope to be an f32}}
  pto.tlrelu ins(%x, %y : !a, f16) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @precise_rsqrt_without_scratch(%x: !a, %dst: !a) {
  // expected-error@+1 {{needs a tmp for high_precision}}
  pto.trsqrt ins(%x : !a) outs(%dst : !a) {precisionType = #pto<rsqrt_precision high_precision>}
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @reciprocal_in_place(%x: !a) {
  // expected-error@+1 {{expects src and dst to be different tiles}}
  pto.trecip ins(%x : !a) outs(%x : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xui16>
module attributes {pto.target_arch = "a5"} {
  func.func @unsigned_abs(%x: !a, %dst: !a) {
    // expected-error@+1 {{takes i16, but not ui16}}
    pto.tabs ins(%x : !a) outs(%dst : !a)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @logic_on_floats(%x: !a, %y: !a, %dst: !a) {
  // expected-error@+1 {{takes i8, i16, i32 on A3, but src0 is f32}}
  pto.tand ins(%x, %y : !a, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi32>
func.func @float_count(%x: !a, %y: f32, %dst: !a) {
  // expected-error@+1 {{expects an integer scalar}}
  pto.tshrs ins(%x, %y : !a, f32) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi16>
func.func @scalar_logic_in_place(%x: !a, %y: i16) {
  // expected-error@+1 {{expects src and dst to be different tiles}}
  pto.tors ins(%x, %y : !a, i16) outs(%x : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi16>
!b = !pto.tile_buf<vec, 1x32xi16>
func.func @small_xor_scratch(%x: !a, %y: i16, %z: !b, %dst: !a) {
  // expected-error@+1 {{needs 2048 bytes in tmp, which has 64}}
  pto.txors ins(%x, %y, %z : !a, i16, !b) outs(%dst : !a)
  return
}
