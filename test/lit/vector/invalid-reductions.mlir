// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of reductions refuse.

!a = !pto.tile_buf<vec, 32x32xf32>
func.func @several_result_columns(%x: !a, %dst: !a) {
  // expected-error@+1 {{expects one valid column in dst}}
  pto.trowsum ins(%x : !a) outs(%dst : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, valid=5x32>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
func.func @rows_differ(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects one number of valid rows, but src is 5 and dst is 32}}
  pto.trowmax ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, valid=32x0>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
func.func @empty_source(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects src to hold data, but its valid shape is 32x0}}
  pto.trowmin ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xf16>
!c = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
func.func @scratch_of_another_type(%x: !a, %y: !b, %dst: !c) {
  // expected-error@+1 {{expects one element type, but src is f32 and tmp is f16}}
  pto.trowsum ins(%x, %y : !a, !b) outs(%dst : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32, valid=32x5>
!b = !pto.tile_buf<vec, 1x32xf32>
func.func @columns_differ(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects one number of valid columns, but src is 5 and dst is 32}}
  pto.tcolmax ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 8x32xf32>
!c = !pto.tile_buf<vec, 1x32xf32>
func.func @small_binary_scratch(%x: !a, %y: !b, %dst: !c) {
  // expected-error@+1 {{needs 2048 bytes in tmp, which has 1024}}
  pto.tcolsum ins(%x, %y {isBinary = true} : !a, !b) outs(%dst : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
func.func @float_indices(%x: !a, %dst: !b) {
  // expected-error@+1 {{takes i32 on A3, but dst is f32}}
  pto.trowargmax ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x8xf32, valid=32x1>
!c = !pto.tile_buf<vec, 32x1xi32, blayout=col_major>
func.func @no_room_for_value_and_index(%x: !a, %y: !b, %dst: !c) {
  // expected-error@+1 {{expects tmp to have a valid shape of at least 32x2, not 32x1}}
  pto.trowargmin ins(%x, %y : !a, !b) outs(%dst : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x32xi32>
func.func @several_result_rows(%x: !a, %dst: !b) {
  // expected-error@+1 {{expects one valid row in dst}}
  pto.tcolargmax ins(%x : !a) outs(%dst : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf16>
!b = !pto.tile_buf<vec, 1x32xi32>
!c = !pto.tile_buf<vec, 1x32xf16>
func.func @indices_wider_than_values(%x: !a, %dst: !b, %more: !c) {
  // expected-error@+1 {{takes i16 on A3, but dst is i32}}
  pto.tcolargmin ins(%x : !a) outs(%dst, %more : !b, !c)
  return
}
