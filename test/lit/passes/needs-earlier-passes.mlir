// RUN: not ptoc-opt %s -p pto-plan-memory 2>&1 | filecheck %s --check-prefix SCRATCH
// RUN: not ptoc-opt %s -p pto-add-scratch,pto-plan-memory,pto-insert-sync 2>&1 | filecheck %s

// A pass that lacks what an earlier one supplies says which to run.
// SCRATCH: help: run pto-add-scratch first
// CHECK:   help: run pto-form-sections first
!t = !pto.tile_buf<vec, 16x16xf32>
!m = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
!w = !pto.partition_tensor_view<16x16xf32>
func.func @both_cores(%x: !w) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %m = pto.alloc_tile : !m
  pto.ttrans ins(%a : !t) outs(%b : !t)
  pto.tload ins(%x : !w) outs(%m : !m)
  return
}
