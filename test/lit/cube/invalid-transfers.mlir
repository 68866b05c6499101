// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of loads, stores, gathers and scatters refuse on A3.

!src = !pto.partition_tensor_view<16x16xf16>
!dst = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
func.func @load_into_left(%src: !src, %dst: !dst) {
  // expected-error@+1 {{expects a tile in vec or mat on A3, not in left}}
  pto.tload ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.partition_tensor_view<16x16xf16>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @load_converts(%src: !src, %dst: !dst) {
  // expected-error@+1 {{expects elements of one size, but the tile is f32 and the window is f16}}
  pto.tload ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.partition_tensor_view<1x32xf8E5M2>
!dst = !pto.tile_buf<vec, 1x32xi8>
func.func @load_fp8(%src: !src, %dst: !dst) {
  // expected-error@+1 {{cannot move f8E5M2 on A3}}
  pto.tload ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.partition_tensor_view<16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @cache_hint(%src: !src, %dst: !dst) {
  // expected-error@+1 {{takes no l2_hint on A3}}
  pto.tload ins(%src : !src) outs(%dst : !dst) {l2_hint = #pto.load_l2_hint<not_alloc_keep>}
  return
}

// -----

!src = !pto.partition_tensor_view<0x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @prefetch_nothing(%src: !src, %dst: !dst) {
  // expected-error@+1 {{expects a window that is not empty}}
  pto.tprefetch ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.partition_tensor_view<8x16xf32>
func.func @store_of_another_size(%src: !src, %dst: !dst) {
  // expected-error@+1 {{stores a valid region of 16x16 into a window of 8x16}}
  pto.tstore ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.partition_tensor_view<16x16xf32>
func.func @relu_from_vec(%src: !src, %dst: !dst) {
  // expected-error@+1 {{can quantise or apply ReLU only from acc, not vec}}
  pto.tstore ins(%src : !src) outs(%dst : !dst) {reluPreMode = #pto<relu_pre_mode normal_relu>}
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!dst = !pto.partition_tensor_view<16x16xi8>
func.func @narrowing_without_a_scale(%src: !src, %dst: !dst) {
  // expected-error@+1 {{converts f32 to i32, f16, bf16, f32 on A3, not to i8}}
  pto.tstore ins(%src : !src) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!fp = !pto.tile_buf<scaling, 1x16xui64>
!dst = !pto.partition_tensor_view<16x16xi8>
func.func @two_kinds_of_scale(%src: !src, %fp: !fp, %q: i64, %dst: !dst) {
  // expected-error@+1 {{takes fp or a scalar, but not both}}
  pto.tstore ins(%src : !src fp %fp : !fp, %q : i64) outs(%dst : !dst)
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!fp = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.partition_tensor_view<16x16xi8>
func.func @scales_in_vec(%src: !src, %fp: !fp, %dst: !dst) {
  // expected-error@+1 {{expects fp in scaling, not in vec}}
  pto.tstore ins(%src : !src fp %fp : !fp) outs(%dst : !dst)
  return
}

// -----

!mem = !pto.partition_tensor_view<16x16xf32>
!idx = !pto.tile_buf<vec, 16x16xi32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @gather_without_coalesce(%mem: !mem, %idx: !idx, %dst: !dst) {
  // expected-error@+1 {{coalesce}}
  pto.mgather ins(%mem, %idx : !mem, !idx) outs(%dst : !dst)
  return
}

// -----

!mem = !pto.partition_tensor_view<16x16xf32>
!idx = !pto.tile_buf<vec, 16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @float_indices(%mem: !mem, %idx: !idx, %dst: !dst) {
  // expected-error@+1 {{expects indices of i32, not f32}}
  pto.mgather ins(%mem, %idx : !mem, !idx) outs(%dst : !dst) {coalesce = #pto<coalesce elem>}
  return
}

// -----

!mem = !pto.partition_tensor_view<16x16xf32>
!idx = !pto.tile_buf<vec, 16x16xi32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @too_many_row_indices(%mem: !mem, %idx: !idx, %dst: !dst) {
  // expected-error@+1 {{expects an index for each row of 16x16}}
  pto.mgather ins(%mem, %idx : !mem, !idx) outs(%dst : !dst) {coalesce = #pto<coalesce row>}
  return
}

// -----

!mem = !pto.partition_tensor_view<16x16xf16>
!idx = !pto.tile_buf<vec, 16x16xi32>
!dst = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
func.func @tile_indices_for_mat(%mem: !mem, %idx: !idx, %dst: !dst) {
  // expected-error@+1 {{expects idx in GM when dst is in mat}}
  pto.mgather ins(%mem, %idx : !mem, !idx) outs(%dst : !dst) {coalesce = #pto<coalesce elem>}
  return
}

// -----

!mem = !pto.partition_tensor_view<16x16xf16>
!idx = !pto.partition_tensor_view<16x16xi32>
!dst = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
func.func @elements_into_mat(%mem: !mem, %idx: !idx, %dst: !dst) {
  // expected-error@+1 {{takes a scratch window exactly when}}
  pto.mgather ins(%mem, %idx : !mem, !idx) outs(%dst : !dst) {coalesce = #pto<coalesce elem>}
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf32>
!idx = !pto.tile_buf<vec, 16x16xi32>
!mem = !pto.partition_tensor_view<16x16xi32>
func.func @scatter_of_another_type(%src: !src, %idx: !idx, %mem: !mem) {
  // expected-error@+1 {{expects mem of f32, not i32}}
  pto.mscatter ins(%src, %idx : !src, !idx) outs(%mem : !mem)
  return
}

// -----

!src = !pto.tile_buf<vec, 16x16xf16>
!idx = !pto.tile_buf<vec, 16x16xi32>
!mem = !pto.partition_tensor_view<16x16xf16>
func.func @atomic_max_of_f16(%src: !src, %idx: !idx, %mem: !mem) {
  // expected-error@+1 {{takes i32, f32 on A3, but src is f16}}
  pto.mscatter ins(%src, %idx : !src, !idx) outs(%mem : !mem) {coalesce = #pto<coalesce elem>, scatterAtomicOp = #pto<scatter_atomic_op max>}
  return
}

// -----

!src = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @print_acc(%src: !src) {
  // expected-error@+1 {{needs scratch in GM to print acc}}
  pto.tprint ins(%src : !src)
  return
}
