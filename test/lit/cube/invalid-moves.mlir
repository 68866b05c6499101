// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of moves and products refuse on A3.

!src = !pto.tile_buf<vec, 16x16xf16>
!dst = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
func.func @vec_to_mat(%src: !src, %dst: !dst, %i: index) {
  // expected-error@+1 {{but not vec to mat}}
  pto.textract ins(%src, %i, %i : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.tile_buf<vec, 8x16xf32>
func.func @shapes_differ(%src: !src, %dst: !dst) {
  // expected-error@+1 {{expects one shape, but src is 16x16 and dst is 8x16}}
  pto.tmov ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @phase_from_vec(%src: !src, %dst: !dst) {
  // expected-error@+1 {{takes stPhase only from acc}}
  pto.tmov ins(%src : !src) outs(%dst : !dst) {stPhase = #pto<st_phase final>}
  return
}

// -----

!src = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!dst = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
func.func @extract_beyond(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-error@+1 {{reaches columns 16..32 of 16}}
  pto.textract ins(%src, %c0, %c16 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!dst = !pto.tile_buf<left, 16x16xbf16, slayout=row_major>
func.func @extract_converts(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{expects one element type, but src is f16 and dst is bf16}}
  pto.textract ins(%src, %c0, %c0 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!dst = !pto.tile_buf<right, 16x16xf16, slayout=row_major>
func.func @right_in_the_wrong_boxes(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{expects dst to be ZN}}
  pto.textract ins(%src, %c0, %c0 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @insert_beyond(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error@+1 {{reaches rows 1..17 of 16}}
  pto.tinsert ins(%src, %c1, %c0 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!dst = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
func.func @insert_without_narrowing(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{converts f32 to f16, bf16 on A3, not to f32}}
  pto.tinsert ins(%src, %c0, %c0 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf16, slayout=col_major>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @factor_in_mat(%l: !l, %r: !r, %dst: !dst) {
  // expected-error@+1 {{expects lhs in left, not in mat}}
  pto.tmatmul ins(%l, %r : !l, !r) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!r = !pto.tile_buf<right, 32x16xf16, slayout=col_major>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @depths_differ(%l: !l, %r: !r, %dst: !dst) {
  // expected-error@+1 {{cannot multiply 16x16 by 32x16 into 16x16}}
  pto.tmatmul ins(%l, %r : !l, !r) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf16, slayout=col_major>
!dst = !pto.tile_buf<acc, 16x16xf16, blayout=col_major, slayout=row_major, fractal=1024>
func.func @narrow_sum(%l: !l, %r: !r, %dst: !dst) {
  // expected-error@+1 {{sums products of f16 in f32, but dst is f16}}
  pto.tmatmul ins(%l, %r : !l, !r) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf16, slayout=col_major>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @gemv_of_a_matrix(%l: !l, %r: !r, %dst: !dst) {
  // expected-error@+1 {{expects one valid row in lhs and in dst}}
  pto.tgemv ins(%l, %r : !l, !r) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf16, slayout=col_major>
!b = !pto.tile_buf<bias, 2x16xf32>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @two_rows_of_bias(%l: !l, %r: !r, %b: !b, %dst: !dst) {
  // expected-error@+1 {{expects one row of bias, not 2}}
  pto.tmatmul.bias ins(%l, %r, %b : !l, !r, !b) outs(%dst : !dst)
  return
}
