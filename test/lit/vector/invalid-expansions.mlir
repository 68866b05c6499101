// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of expansions and partial ops refuse.

!a = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
!b = !pto.tile_buf<vec, 32x32xf32, valid=5x32>
func.func @rows_differ(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects one number of valid rows, but src is 32 and dst is 5}}
  pto.trowexpand ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x32xf32>
!b = !pto.tile_buf<vec, 32x32xf32, valid=32x5>
func.func @columns_differ(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects one number of valid columns, but src is 32 and dst is 5}}
  pto.tcolexpand ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x16xf32>
func.func @not_one_block(%x: !a, %y: !b, %dst: !a) {
  // expected-error@+1 {{expects a valid width of 8 in src1, which is row_major}}
  pto.trowexpandadd ins(%x, %y : !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x8xf32>
func.func @scratch_with_a_block(%x: !a, %y: !b, %z: !a, %dst: !a) {
  // expected-error@+1 {{takes a tmp on A3 only to spread one column of a column-major tile along a source with the valid shape of dst}}
  pto.trowexpandmul ins(%x, %y, %z : !a, !b, !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
!c = !pto.tile_buf<vec, 1x32xf32>
func.func @small_scratch(%x: !a, %y: !b, %z: !c, %dst: !a) {
  // expected-error@+1 {{needs 1024 bytes in tmp, which has 128}}
  pto.trowexpandsub ins(%x, %y, %z : !a, !b, !c) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, valid=32x0>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
func.func @half_empty(%x: !a, %y: !b, %dst: !a) {
  // expected-error@+1 {{expects dst to hold data, but its valid shape is 32x0}}
  pto.trowexpandmax ins(%x, %y : !a, !b) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x32xf32>
!b = !pto.tile_buf<vec, 32x32xf32>
func.func @no_whole_source(%x: !a, %y: !a, %dst: !b) {
  // expected-error@+1 {{expects one shape, but src0 is 1x32 and dst is 32x32}}
  pto.tcolexpandmul ins(%x, %y : !a, !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf32, valid=5x32>
func.func @source_beyond_dst(%x: !a, %y: !b, %dst: !b) {
  // expected-error@+1 {{expects dst to have a valid shape of at least 32x32, not 5x32}}
  pto.tpartadd ins(%x, %y : !a, !b) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, valid=5x32>
!b = !pto.tile_buf<vec, 32x32xf32, valid=32x5>
!c = !pto.tile_buf<vec, 32x32xf32>
func.func @both_partial_on_a3(%x: !a, %y: !b, %dst: !c) {
  // expected-error@+1 {{expects src0 or src1 to have the valid shape of dst}}
  pto.tpartmax ins(%x, %y : !a, !b) outs(%dst : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xi32, valid=5x32>
!c = !pto.tile_buf<vec, 32x32xi32>
func.func @indices_do_not_cover_values(%x: !a, %y: !a, %z: !b, %w: !c, %dst: !a, %more: !c) {
  // expected-error@+1 {{expects src0_idx to have the valid shape of src0}}
  pto.tpartargmax ins(%x, %y, %z, %w : !a, !a, !b, !c) outs(%dst, %more : !a, !c)
  return
}
