// RUN: ptoc-opt %s --split-input-file -p pto-plan-memory,pto-form-sections,pto-insert-sync | filecheck %s

// A vector read waits for the load that fills its tile, and the kernel ends with a barrier.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @read_after_write
func.func @read_after_write(%x: !w) {
  %t = pto.alloc_tile : !t
  // CHECK:      pto.tload
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <[[E:EVENT_ID[0-7]]]>]
  // CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <[[E]]>]
  // CHECK-NEXT: pto.texp
  // CHECK-NEXT: pto.barrier <PIPE_ALL>
  pto.tload ins(%x : !w) outs(%t : !t)
  pto.texp ins(%t : !t) outs(%t : !t)
  return
}

// -----
// The set comes as early and the wait as late as they can.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @set_early_wait_late
func.func @set_early_wait_late(%x: !w, %f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  // CHECK:      pto.tload
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>
  // CHECK-NEXT: pto.tload
  // CHECK-NEXT: pto.texpands
  // CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>
  // CHECK-NEXT: pto.texp ins
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.tload ins(%x : !w) outs(%b : !t)
  pto.texpands ins(%f : f32) outs(%c : !t)
  pto.texp ins(%a : !t) outs(%a : !t)
  return
}

// -----
// The store reads what the load wrote, but the chain through V already orders them.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @implied_edge
// CHECK-NOT:   <PIPE_MTE2>, <PIPE_MTE3>
// CHECK:       return
func.func @implied_edge(%x: !w, %y: !w) {
  %t = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%t : !t)
  pto.texp ins(%t : !t) outs(%t : !t)
  pto.tstore ins(%t : !t) outs(%y : !w)
  return
}

// -----
// A flag across the back edge is primed before the loop and drained after it, so zero trips work.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @back_edge
func.func @back_edge(%x: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = pto.alloc_tile : !t
  // CHECK:      pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <[[E:EVENT_ID[0-7]]]>]
  // CHECK-NEXT: scf.for
  // CHECK-NEXT:   pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <[[E]]>]
  // CHECK-NEXT:   pto.tload
  // CHECK:        pto.texp
  // CHECK-NEXT:   pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <[[E]]>]
  // CHECK-NEXT: }
  // CHECK-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <[[E]]>]
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%t : !t)
    pto.texp ins(%t : !t) outs(%t : !t)
  }
  return
}

// -----
// A set whose producer is in a branch goes after the branch, so both paths raise it.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @branch
func.func @branch(%x: !w, %c: i1) {
  %t = pto.alloc_tile : !t
  // CHECK:      scf.if
  // CHECK-NEXT:   pto.tload
  // CHECK-NEXT: }
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>
  // CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>
  scf.if %c {
    pto.tload ins(%x : !w) outs(%t : !t)
  }
  pto.texp ins(%t : !t) outs(%t : !t)
  return
}

// -----
// Through GM, only windows that may meet are ordered.
!t = !pto.tile_buf<vec, 8x32xf32>
!v = !pto.tensor_view<?x?xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @through_gm
func.func @through_gm(%p: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %v = pto.make_tensor_view %p, shape = [%c8, %c64], strides = [%c64, %c1] : !v
  %left = pto.partition_view %v, offsets = [%c0, %c0], sizes = [%c8, %c32] : !v -> !w
  %right = pto.partition_view %v, offsets = [%c0, %c32], sizes = [%c8, %c32] : !v -> !w
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  // CHECK:      pto.tstore
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>
  // CHECK-NEXT: pto.tload ins(%right
  // CHECK-NEXT: pto.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>
  // CHECK-NEXT: pto.tload ins(%left
  pto.tstore ins(%a : !t) outs(%left : !w)
  pto.tload ins(%right : !w) outs(%b : !t)
  pto.tload ins(%left : !w) outs(%c : !t)
  return
}

// -----
// Tiles at one address depend on each other, whatever their names.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @by_address
// CHECK:       pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>
// CHECK-NEXT:  pto.tstore
func.func @by_address(%x: !w, %y: !w) {
  %c512 = arith.constant 512 : i64
  %c1024 = arith.constant 1024 : i64
  %a = pto.alloc_tile addr = %c512 : !t
  %b = pto.alloc_tile addr = %c1024 : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.tstore ins(%b : !t) outs(%y : !w)
  return
}

// -----
// On A3 dependent vector ops need a barrier, unless the producer runs 16 repeats or more.
!small = !pto.tile_buf<vec, 15x64xf32>
!large = !pto.tile_buf<vec, 16x64xf32>
// CHECK-LABEL: @one_pipe
func.func @one_pipe(%f: f32) {
  %a = pto.alloc_tile : !small
  %b = pto.alloc_tile : !large
  // CHECK:      pto.texpands
  // CHECK-NEXT: pto.barrier <PIPE_V>
  // CHECK-NEXT: pto.texp ins
  // CHECK-NEXT: pto.texpands
  // CHECK-NEXT: pto.texp ins
  pto.texpands ins(%f : f32) outs(%a : !small)
  pto.texp ins(%a : !small) outs(%a : !small)
  pto.texpands ins(%f : f32) outs(%b : !large)
  pto.texp ins(%b : !large) outs(%b : !large)
  return
}

// -----
// A5 orders vector ops by itself.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @one_pipe_on_a5
// CHECK:       pto.texpands
// CHECK-NEXT:  pto.texp ins
module attributes {pto.target_arch = "a5"} {
  func.func @one_pipe_on_a5(%f: f32) {
    %a = pto.alloc_tile : !t
    pto.texpands ins(%f : f32) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
    return
  }
}

// -----
// The library's ops use id 0 between V and S, so the compiler does not.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @scalar_access
// CHECK:       pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID{{[1-7]}}>]
// CHECK:       pto.set_flag[<PIPE_S>, <PIPE_V>, <EVENT_ID{{[1-7]}}>]
func.func @scalar_access(%f: f32, %i: index) {
  %a = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  pto.tsetval ins(%i, %f : index, f32) outs(%a : !t)
  pto.texp ins(%a : !t) outs(%a : !t)
  return
}

// -----
// Each slot of a rotating tile has a flag of its own.
!t = !pto.tile_buf<vec, 8x32xf32>
!ring = !pto.multi_tile_buf<!t, count=2>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @flag_for_each_slot
func.func @flag_for_each_slot(%x: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %ring = pto.alloc_multi_tile : !ring
  // CHECK-COUNT-2: pto.set_flag[<PIPE_V>, <PIPE_MTE2>
  // CHECK:         [[EVENT:%\w+]] = arith.addi %slot
  // CHECK-NEXT:    pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE2>, [[EVENT]]]
  // CHECK:         pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE2>, [[EVENT]]]
  // CHECK-COUNT-2: pto.wait_flag[<PIPE_V>, <PIPE_MTE2>
  scf.for %i = %c0 to %n step %c1 {
    %slot = arith.remui %i, %c2 : index
    %t = pto.multi_tile_get %ring[%slot] : !ring -> !t
    pto.tload ins(%x : !w) outs(%t : !t)
    pto.texp ins(%t : !t) outs(%t : !t)
  }
  return
}

// -----
// Ten loads are in flight against eight ids. Flags are merged, and no pipe is stopped.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL:   @few_ids
// CHECK-COUNT-7: pto.set_flag[<PIPE_MTE2>, <PIPE_V>
// CHECK-NOT:     pto.set_flag
// CHECK-NOT:     PIPE_ALL
// CHECK:         pto.texp ins(%t9
func.func @few_ids(%x: !w) {
  %t0 = pto.alloc_tile : !t
  %t1 = pto.alloc_tile : !t
  %t2 = pto.alloc_tile : !t
  %t3 = pto.alloc_tile : !t
  %t4 = pto.alloc_tile : !t
  %t5 = pto.alloc_tile : !t
  %t6 = pto.alloc_tile : !t
  %t7 = pto.alloc_tile : !t
  %t8 = pto.alloc_tile : !t
  %t9 = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%t0 : !t)
  pto.tload ins(%x : !w) outs(%t1 : !t)
  pto.tload ins(%x : !w) outs(%t2 : !t)
  pto.tload ins(%x : !w) outs(%t3 : !t)
  pto.tload ins(%x : !w) outs(%t4 : !t)
  pto.tload ins(%x : !w) outs(%t5 : !t)
  pto.tload ins(%x : !w) outs(%t6 : !t)
  pto.tload ins(%x : !w) outs(%t7 : !t)
  pto.tload ins(%x : !w) outs(%t8 : !t)
  pto.tload ins(%x : !w) outs(%t9 : !t)
  pto.texp ins(%t0 : !t) outs(%t0 : !t)
  pto.texp ins(%t1 : !t) outs(%t1 : !t)
  pto.texp ins(%t2 : !t) outs(%t2 : !t)
  pto.texp ins(%t3 : !t) outs(%t3 : !t)
  pto.texp ins(%t4 : !t) outs(%t4 : !t)
  pto.texp ins(%t5 : !t) outs(%t5 : !t)
  pto.texp ins(%t6 : !t) outs(%t6 : !t)
  pto.texp ins(%t7 : !t) outs(%t7 : !t)
  pto.texp ins(%t8 : !t) outs(%t8 : !t)
  pto.texp ins(%t9 : !t) outs(%t9 : !t)
  return
}

// -----
// A section keeps its flags to itself. Between sections there is only a barrier.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @sections
// CHECK-NOT:   _flag
// CHECK:       pto.section.vector {
// CHECK:       }
// CHECK-NEXT:  pto.barrier <PIPE_ALL>
// CHECK-NEXT:  pto.section.vector {
// CHECK-NEXT:    pto.set_flag[<PIPE_MTE3>, <PIPE_MTE2>
// CHECK-NEXT:    scf.for
func.func @sections(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = pto.alloc_tile : !t
  pto.section.vector {
    pto.tstore ins(%t : !t) outs(%x : !w)
  }
  pto.section.vector {
    scf.for %i = %c0 to %n step %c1 {
      pto.tload ins(%x : !w) outs(%t : !t)
      pto.tstore ins(%t : !t) outs(%y : !w)
    }
  }
  return
}

// -----
// A function for both kinds of core is divided into sections. Names stay outside them.
!t = !pto.tile_buf<vec, 16x16xf16>
!l1 = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
!w = !pto.partition_tensor_view<16x16xf16>
// CHECK-LABEL: @both_cores
// CHECK:       %t = pto.alloc_tile
// CHECK-NEXT:  pto.section.vector {
// CHECK:         pto.tstore
// CHECK-NEXT:  }
// CHECK-NEXT:  %l1 = pto.alloc_tile
// CHECK-NEXT:  pto.barrier <PIPE_ALL>
// CHECK-NEXT:  pto.section.cube {
func.func @both_cores(%x: !w, %y: !w) {
  %t = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%t : !t)
  pto.tstore ins(%t : !t) outs(%y : !w)
  %l1 = pto.alloc_tile : !l1
  pto.tload ins(%y : !w) outs(%l1 : !l1)
  return
}

// -----
// A slot that only some rounds load still waits for its own last reader, and for no other load.
!t = !pto.tile_buf<vec, 8x32xf32>
!ring = !pto.multi_tile_buf<!t, count=2>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @slot_loaded_in_a_branch
// CHECK:       scf.for
// CHECK-NOT:     pto.barrier <PIPE_MTE2>
// CHECK:         pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE2>
// CHECK-NEXT:    scf.if
func.func @slot_loaded_in_a_branch(%x: !w, %n: index, %from: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %ring = pto.alloc_multi_tile : !ring
  scf.for %i = %c0 to %n step %c1 {
    %slot = arith.remui %i, %c2 : index
    %t = pto.multi_tile_get %ring[%slot] : !ring -> !t
    %is_due = arith.cmpi sge, %i, %from : index
    scf.if %is_due {
      pto.tload ins(%x : !w) outs(%t : !t)
    }
    pto.texp ins(%t : !t) outs(%t : !t)
  }
  return
}
