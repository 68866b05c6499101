// RUN: ptoc-opt %s -p pto-plan-memory,pto-insert-sync | filecheck %s

// The flags round a conditional load already order it after its last run, so it needs no barrier.
!t = !pto.tile_buf<vec, 8x32xf32>
!part = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @refill
// CHECK-NOT:   pto.barrier <PIPE_MTE2>
// CHECK:       return
func.func @refill(%x: !part, %n: index, %again: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c1 {
    scf.if %again {
      pto.tload ins(%x : !part) outs(%a : !t)
    }
    pto.tabs ins(%a : !t) outs(%b : !t)
  }
  return
}

// With no reader between them, it does.
// CHECK-LABEL: @overwrite
// CHECK:       pto.barrier <PIPE_MTE2>
// CHECK-NEXT:  scf.if
func.func @overwrite(%x: !part, %n: index, %again: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c1 {
    scf.if %again {
      pto.tload ins(%x : !part) outs(%a : !t)
    }
  }
  return
}
