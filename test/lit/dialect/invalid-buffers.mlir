// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of tiles, views and scalar accesses refuse.

func.func @short_rows() {
  // expected-error@+1 {{expects each row to be a multiple of 32 bytes}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 4x4xf32>
  return
}

// -----

func.func @part_of_a_box() {
  // expected-error@+1 {{expects whole 16x16 boxes}}
  %t = pto.alloc_tile : !pto.tile_buf<mat, 8x16xf16, blayout=col_major, slayout=row_major>
  return
}

// -----

func.func @valid_beyond_shape() {
  // expected-error@+1 {{valid shape 5x8 is beyond the shape 4x8}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 4x8xf32, valid=5x8>
  return
}

// -----

func.func @valid_shape_not_given() {
  // expected-error@+1 {{needs valid_row}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 16x16xf32, valid=?x?>
  return
}

// -----

func.func @address_within_a_box() {
  %at = arith.constant 64 : i64
  // expected-error@+1 {{expects a multiple of 512 as its address, not 64}}
  %t = pto.alloc_tile addr = %at : !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
  return
}

// -----

func.func @one_slot() {
  // expected-error@+1 {{count is from 2 to 16, not 1}}
  %t = pto.alloc_multi_tile : !pto.multi_tile_buf<vec, 4x8xf32, count=1>
  return
}

// -----

!t = !pto.tile_buf<vec, 16x16xf32>
func.func @subview_beyond(%t: !t) {
  %c0 = arith.constant 0 : index
  %c12 = arith.constant 12 : index
  // expected-error@+1 {{reaches from 12 to 20, in a 16x16 tile}}
  %s = pto.subview %t[%c12, %c0] sizes [8, 8] : !t
  return
}

// -----

!t = !pto.tile_buf<vec, 16x16xf32>
func.func @subview_contradicts(%t: !t) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  // expected-error@+1 {{contradicts `valid [...]`}}
  %s = pto.subview %t[%c0, %c0] sizes [16, 16] valid [%c8, %c8] : !t -> !t
  return
}

// -----

!t = !pto.tile_buf<vec, 16x16xf32>
func.func @reshape_shrinks(%t: !t) {
  // expected-error@+1 {{cannot view 1024 bytes as 512}}
  %s = pto.treshape %t : !t -> !pto.tile_buf<vec, 8x16xf32>
  return
}

// -----

!t = !pto.tile_buf<vec, 16x16xf32>
func.func @bitcast_pads(%t: !t) {
  // expected-error@+1 {{expects the result to keep pad 0}}
  %s = pto.bitcast %t : !t -> !pto.tile_buf<vec, 16x16xi32, pad=1>
  return
}

// -----

!t = !pto.tile_buf<vec, 16x16xf32, valid=?x?>
func.func @resized_argument(%t: !t) {
  %c1 = arith.constant 1 : index
  // expected-error@+1 {{expects a tile from pto.alloc_tile in this function}}
  pto.set_validshape %t, %c1, %c1 : !t
  return
}

// -----

!v = !pto.tensor_view<16x16xf32>
func.func @window_beyond(%v: !v) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c12 = arith.constant 12 : index
  // expected-error@+1 {{reaches 20 on axis 0, which has 16}}
  %w = pto.partition_view %v, offsets = [%c12, %c0], sizes = [%c8, %c8] : !v
  return
}

// -----

!v = !pto.tensor_view<16x16xf32>
func.func @window_of_another_shape(%v: !v) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  // expected-error@+1 {{is given sizes 8x8, but its type has 16x16}}
  %w = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c8, %c8] : !v -> !pto.partition_tensor_view<16x16xf32>
  return
}

// -----

!p = !pto.ptr<f32>
func.func @flat_nz_view(%p: !p) {
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  // expected-error@+1 {{expects 5 axes in an nz view}}
  %v = pto.make_tensor_view %p, shape = [%c16, %c16], strides = [%c16, %c1] {layout = #pto.layout<nz>} : !pto.tensor_view<16x16xf32>
  return
}

// -----

!p = !pto.ptr<ui32>
func.func @load_converts(%p: !p) {
  %c0 = arith.constant 0 : index
  // expected-error@+1 {{expects a value of ui32, not i32}}
  %x = pto.load %p[%c0] : !p, index -> i32
  return
}

// -----

!p = !pto.ptr<f32>
func.func @narrow_address(%p: !p) {
  // expected-error@+1 {{expects an i64 address, not i32}}
  %x = pto.castptr %p : !p -> i32
  return
}

// -----

func.func @memref_for_a_tile() {
  %m = memref.alloc() : memref<16xf32>
  // expected-error@+1 {{expected a tile or a partition view}}
  pto.tprint ins(%m : memref<16xf32>)
  return
}
