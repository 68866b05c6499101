// RUN: ptoc-opt %s -p pto-order-cores | filecheck %s

!acc = !pto.tile_buf<acc, 32x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!vec = !pto.tile_buf<vec, 32x16xf32>
!row = !pto.tile_buf<vec, 1x16xf32>
!tensor = !pto.tensor_view<?x?xf32>
!gm = !pto.partition_tensor_view<32x16xf32>

// Each vector core pops and stores half of the rows, and has the whole of the bias.
// CHECK-LABEL: @halves(
// CHECK:       pto.tpush{{.*}} {split = 1}
// CHECK:       pto.get_subblock_idx
// CHECK-NOT:   scf.if
// CHECK:       pto.tcolexpandadd {{.*}}<vec, 16x16xf32>, !pto.tile_buf<vec, 1x16xf32>)
// CHECK:       pto.tstore {{.*}}partition_tensor_view<16x16xf32>
func.func @halves(%out: !pto.ptr<f32>, %one: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %view = pto.make_tensor_view %out, shape = [%c32, %c16], strides = [%c16, %c1] : !tensor
  %all = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c32, %c16] : !tensor -> !gm
  %acc = pto.alloc_tile : !acc
  %t = pto.alloc_tile : !vec
  %bias = pto.alloc_tile : !row
  pto.texpands ins(%one : f32) outs(%bias : !row)
  pto.tmov ins(%acc : !acc) outs(%t : !vec)
  pto.tcolexpandadd ins(%t, %bias : !vec, !row) outs(%t : !vec)
  pto.tstore ins(%t : !vec) outs(%all : !gm)
  return
}

// A column's maximum needs every row, so the first core has them all.
// CHECK-LABEL: @columns(
// CHECK:       pto.tpush{{.*}} {split = 0}
// CHECK:       scf.if %is_first
// CHECK:       pto.tcolmax {{.*}}<vec, 32x16xf32>
func.func @columns() {
  %acc = pto.alloc_tile : !acc
  %t = pto.alloc_tile : !vec
  %peak = pto.alloc_tile : !row
  pto.tmov ins(%acc : !acc) outs(%t : !vec)
  pto.tcolmax ins(%t : !vec) outs(%peak : !row)
  return
}

// Run-time rows are halved, rounding up. The second core stores one fewer if they are odd.
// CHECK-LABEL: @ragged(
// CHECK:       pto.section.vector
// CHECK:       [[HALF:%half]] = arith.subi %rows
// CHECK:       pto.set_validshape {{.*}}, [[HALF]], %c16 : {{.*}}<vec, 16x16xf32
// CHECK:       pto.tpop{{.*}} {split = 1}
// CHECK:       %has_rows = arith.cmpi sgt, %own
// CHECK:       scf.if %has_rows
// CHECK:       pto.tstore
!ragged_acc = !pto.tile_buf<acc, 32x16xf32, valid=?x16, blayout=col_major, slayout=row_major, fractal=1024>
!ragged_vec = !pto.tile_buf<vec, 32x16xf32, valid=?x16>
!ragged_gm = !pto.partition_tensor_view<?x16xf32>
func.func @ragged(%out: !pto.ptr<f32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %view = pto.make_tensor_view %out, shape = [%rows, %c16], strides = [%c16, %c1] : !tensor
  %all = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%rows, %c16] : !tensor -> !ragged_gm
  %acc = pto.alloc_tile valid_row = %rows : !ragged_acc
  %t = pto.alloc_tile valid_row = %rows : !ragged_vec
  pto.tmov ins(%acc : !ragged_acc) outs(%t : !ragged_vec)
  pto.tstore ins(%t : !ragged_vec) outs(%all : !ragged_gm)
  return
}

// A3 adds up the rows of a 64x128 tile in an order of their own, which half of it would not keep.
// CHECK-LABEL: @sums(
// CHECK:       pto.tpush{{.*}} {split = 0}
!large_acc = !pto.tile_buf<acc, 64x128xf32, blayout=col_major, slayout=row_major, fractal=1024>
!large = !pto.tile_buf<vec, 64x128xf32>
!column = !pto.tile_buf<vec, 64x1xf32, blayout=col_major>
func.func @sums() {
  %acc = pto.alloc_tile : !large_acc
  %t = pto.alloc_tile : !large
  %sums = pto.alloc_tile : !column
  pto.tmov ins(%acc : !large_acc) outs(%t : !large)
  pto.trowsum ins(%t : !large) outs(%sums : !column)
  return
}
