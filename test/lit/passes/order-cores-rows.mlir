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
