// RUN: ptoc-opt %s --split-input-file -p pto-double-buffer | filecheck %s

// The first load goes before the loop, the loop loads one iteration ahead, and the last iteration
// follows it, so nothing is loaded past the end. A loop that may not run at all is guarded.
!t = !pto.tile_buf<vec, 8x32xf32>
!v = !pto.tensor_view<?x?xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @stream
// CHECK:       [[IN:%.+]] = pto.alloc_multi_tile : {{.*}}count=2>
// CHECK-NEXT:  [[OUT:%.+]] = pto.alloc_multi_tile : {{.*}}count=2>
// CHECK-NEXT:  %runs = arith.cmpi slt, %c0, %n
// CHECK-NEXT:  scf.if %runs {
// CHECK:         [[LAST:%\w+]] = arith.muli
// CHECK:         pto.multi_tile_get [[IN]][%c0]
// CHECK-NEXT:    pto.partition_view %x, offsets = [%c0, %c0]
// CHECK-NEXT:    pto.tload
// CHECK-NEXT:    scf.for %i = %c0 to [[LAST]] step %c8 {
// CHECK:           %next = arith.addi %i, %c8
// CHECK:           pto.partition_view %x, offsets = [%next, %c0]
// CHECK-NEXT:      pto.tload
// CHECK:           pto.multi_tile_get [[OUT]]
// CHECK:           pto.texp
// CHECK-NEXT:      pto.tstore
// CHECK-NEXT:    }
// CHECK-NOT:     pto.tload
// CHECK:         pto.partition_view %y, offsets = {{.}}[[LAST]], %c0]
// CHECK-NEXT:    pto.texp
// CHECK-NEXT:    pto.tstore
func.func @stream(%x: !v, %y: !v, %n: index) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c8 {
    %from = pto.partition_view %x, offsets = [%i, %c0], sizes = [%c8, %c32] : !v -> !w
    %to = pto.partition_view %y, offsets = [%i, %c0], sizes = [%c8, %c32] : !v -> !w
    pto.tload ins(%from : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%b : !t)
    pto.tstore ins(%b : !t) outs(%to : !w)
  }
  return
}

// -----
// A tile that is loaded, worked on and stored takes three slots. Carried values pass through the
// last iteration.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @three_slots
// CHECK:       count=3>
// CHECK-NOT:   scf.if
// CHECK:       [[SO_FAR:%.+]] = scf.for %i = %c0 to %c4 step
// CHECK:       [[TOTAL:%.+]] = arith.addi [[SO_FAR]], %c4
// CHECK-NEXT:  return [[TOTAL]]
func.func @three_slots(%x: !w, %y: !w) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %total = scf.for %i = %c0 to %c5 step %c1 iter_args(%sum = %c0) -> (index) {
    %a = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
    %more = arith.addi %sum, %i : index
    scf.yield %more : index
  }
  return %total : index
}

// -----
// A load under a branch cannot move, but its tile still rotates. The attribute sets the depth.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @in_a_branch
// CHECK:       count=4>
// CHECK-NEXT:  scf.for %i = %c0 to %n
// CHECK-NEXT:    %slot = arith.remui %i, %c4
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      pto.multi_tile_get {{.*}}[%slot]
func.func @in_a_branch(%x: !w, %y: !w, %n: index, %c: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.if %c {
      %a = pto.alloc_tile : !t
      pto.tload ins(%x : !w) outs(%a : !t)
      pto.tstore ins(%a : !t) outs(%y : !w)
    }
  } {pto.slots = 4}
  return
}

// -----
// A K loop rotates its tiles in L1 and L0, and the loop around it rotates the accumulator.
!l1 = !pto.tile_buf<mat, 64x64xf16, blayout=col_major, slayout=row_major>
!a = !pto.tile_buf<left, 64x64xf16, slayout=row_major>
!b = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!c = !pto.tile_buf<acc, 64x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
!in = !pto.partition_tensor_view<64x64xf16>
!out = !pto.partition_tensor_view<64x64xf32>
// CHECK-LABEL: @matmul
// CHECK:       %c.slots = pto.alloc_multi_tile
// CHECK-NEXT:  scf.for %j
// CHECK:         %l1.slots = pto.alloc_multi_tile
// CHECK-NEXT:    %a.slots = pto.alloc_multi_tile
// CHECK-NEXT:    %b.slots = pto.alloc_multi_tile
// CHECK-NEXT:    scf.for %k
func.func @matmul(%x: !in, %y: !out) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %l1 = pto.alloc_tile : !l1
  %a = pto.alloc_tile : !a
  %b = pto.alloc_tile : !b
  %c = pto.alloc_tile : !c
  scf.for %j = %c0 to %c4 step %c1 {
    scf.for %k = %c0 to %c4 step %c1 {
      pto.tload ins(%x : !in) outs(%l1 : !l1)
      pto.tmov ins(%l1 : !l1) outs(%a : !a)
      pto.tmov ins(%l1 : !l1) outs(%b : !b)
      %first = arith.cmpi eq, %k, %c0 : index
      scf.if %first {
        pto.tmatmul ins(%a, %b : !a, !b) outs(%c : !c)
      } else {
        pto.tmatmul.acc ins(%c, %a, %b : !c, !a, !b) outs(%c : !c)
      }
    }
    pto.tstore ins(%c : !c) outs(%y : !out)
  }
  return
}
