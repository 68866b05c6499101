// RUN: ptoc-opt %s -p pto-plan-memory,pto-insert-sync | filecheck %s

// Transfers bypass the scalar cache. So a line is dropped before it is read from an array that
// they write, and written back before they read it. Other arrays need neither.
!t = !pto.tile_buf<vec, 1x32xf32>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<1x32xf32>
// CHECK:      pto.tstore
// CHECK:      pto.wait_flag[<PIPE_MTE3>, <PIPE_S>
// CHECK-NEXT: pto.cmo.cacheinvalid {{.*}} single_cache_line
// CHECK-NEXT: pto.load %written
// CHECK-NEXT: pto.store {{.*}}, %other
// CHECK-NEXT: pto.addptr %read
// CHECK-NEXT: pto.store {{.*}}, %read
// CHECK-NEXT: pto.cmo.cacheinvalid {{.*}} single_cache_line
// CHECK:      pto.fence.barrier_all
// CHECK:      pto.tload
func.func @kernel(%written: !pto.ptr<f32>, %read: !pto.ptr<f32>, %other: !pto.ptr<f32>, %f: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %w = pto.make_tensor_view %written, shape = [%c1, %c32], strides = [%c32, %c1] : !view
  %r = pto.make_tensor_view %read, shape = [%c1, %c32], strides = [%c32, %c1] : !view
  %to = pto.partition_view %w, offsets = [%c0, %c0], sizes = [%c1, %c32] : !view -> !part
  %from = pto.partition_view %r, offsets = [%c0, %c0], sizes = [%c1, %c32] : !view -> !part
  pto.texpands ins(%f : f32) outs(%a : !t)
  pto.tstore ins(%a : !t) outs(%to : !part)
  %x = pto.load %written[%c1] : !pto.ptr<f32>, index -> f32
  pto.store %x, %other[%c1] : !pto.ptr<f32>, index, f32
  pto.store %x, %read[%c1] : !pto.ptr<f32>, index, f32
  pto.tload ins(%from : !part) outs(%b : !t)
  return
}
