// RUN: ptoc-opt %s --arch a5 --split-input-file --verify-diagnostics
// What the verifiers of transfers, moves and products refuse on A5.

!src = !pto.partition_tensor_view<16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32, slayout=col_major>
func.func @load_in_zn(%src: !src, %dst: !dst) {
  // expected-error@+1 {{or NZ (blayout=col_major, slayout=row_major), not ZN}}
  pto.tload ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!dst = !pto.partition_tensor_view<16x16xf16>
func.func @store_from_mat(%src: !src, %dst: !dst) {
  // expected-error@+1 {{expects a tile in vec or acc on A5, not in mat}}
  pto.tstore ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!dst = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
func.func @mode_without_vec(%src: !src, %dst: !dst) {
  // expected-error@+1 {{takes accToVecMode only to vec}}
  pto.tmov ins(%src : !src) outs(%dst : !dst) {accToVecMode = #pto.acc_to_vec_mode<single_mode_vec0>}
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf16>
!dst = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
func.func @split_of_an_unboxed_tile(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{expects src to be NZ}}
  pto.tinsert ins(%src, %c0, %c0 : !src, index, index) outs(%dst : !dst) {tinsertMode = #pto.tinsert_mode<split2>}
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32, blayout=col_major, slayout=row_major>
func.func @insert_changes_layout(%src: !src, %dst: !dst) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{expects dst to be ND}}
  pto.tinsert ins(%src, %c0, %c0 : !src, index, index) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x32xui8>
!tmp = !pto.tile_buf<vec, 1x64xui8>
!dst = !pto.tile_buf<vec, 16x32xui8, slayout=row_major>
func.func @exponents_with_little_scratch(%src: !src, %tmp: !tmp, %dst: !dst) {
  // expected-error@+1 {{needs 96 bytes in tmp, which has 64}}
  pto.tmov ins(%src : !src, %tmp : !tmp) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x64xui8, valid=16x32>
!tmp = !pto.tile_buf<vec, 16x32xui8>
!dst = !pto.tile_buf<vec, 16x32xui8, slayout=row_major>
func.func @exponents_with_gaps(%src: !src, %tmp: !tmp, %dst: !dst) {
  // expected-error@+1 {{expects no gaps between the valid rows of src}}
  pto.tmov ins(%src : !src, %tmp : !tmp) outs(%dst : !dst)
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!r = !pto.tile_buf<right, 16x16xf16, slayout=col_major>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @tf32_of_f16(%l: !l, %r: !r, %dst: !dst) {
  // expected-error@+1 {{takes tf32_mode only for a product of f32 matrices}}
  pto.tmatmul ins(%l, %r : !l, !r) outs(%dst : !dst) {tf32_mode = #pto<tf32_mode round_even>}
  return
}
