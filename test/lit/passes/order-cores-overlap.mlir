// RUN: ptoc-opt %s -p 'pto-order-cores{split=false}' | filecheck %s

!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!mat = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 16x16xf32, slayout=row_major>
!right = !pto.tile_buf<right, 16x16xf32, slayout=col_major>
!vec = !pto.tile_buf<vec, 16x16xf32>

// The product and the sum run three iterations behind, so %t needs a slot for each and one more.
// The scaling of %sum, though written early, goes with the other op on that tile.
// CHECK-LABEL: @staggered(
// CHECK:       pto.section.vector
// CHECK:       %t.slots = pto.alloc_multi_tile {{.*}}count{{ ?= ?}}4
// CHECK:       %steps{{.*}} = arith.addi %trips{{.*}}, %c3
// CHECK:       scf.for [[STEP:%step.*]] = %c0 to %steps
// CHECK:         arith.cmpi slt, [[STEP]], %trips
// CHECK:         pto.texpands
// CHECK-NOT:     pto.tmuls
// CHECK:         pto.tpush
// CHECK:         arith.cmpi sge, [[STEP]], %c3
// CHECK:         pto.tmuls
// CHECK:         pto.tpop
// CHECK:         pto.tadd
func.func @staggered(%n: index, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %right = pto.alloc_tile : !right
  %sum = pto.alloc_tile : !vec
  %t = pto.alloc_tile : !vec
  scf.for %i = %c0 to %n step %c1 {
    %mat = pto.alloc_tile : !mat
    %left = pto.alloc_tile : !left
    %acc = pto.alloc_tile : !acc
    %back = pto.alloc_tile : !vec
    pto.texpands ins(%x : f32) outs(%t : !vec)
    pto.tmuls ins(%sum, %x : !vec, f32) outs(%sum : !vec)
    pto.tmov ins(%t : !vec) outs(%mat : !mat)
    pto.tmov ins(%mat : !mat) outs(%left : !left)
    pto.tmatmul ins(%left, %right : !left, !right) outs(%acc : !acc)
    pto.tmov ins(%acc : !acc) outs(%back : !vec)
    pto.tadd ins(%back, %t : !vec, !vec) outs(%back : !vec)
    pto.tadd ins(%sum, %back : !vec, !vec) outs(%sum : !vec)
  }
  return
}

// Each product is of what the last one gave, so the cores must take turns.
// CHECK-LABEL: @recurrence(
// CHECK-NOT:   %step
// CHECK:       return
func.func @recurrence(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %right = pto.alloc_tile : !right
  %t = pto.alloc_tile : !vec
  scf.for %i = %c0 to %n step %c1 {
    %mat = pto.alloc_tile : !mat
    %left = pto.alloc_tile : !left
    %acc = pto.alloc_tile : !acc
    pto.tmov ins(%t : !vec) outs(%mat : !mat)
    pto.tmov ins(%mat : !mat) outs(%left : !left)
    pto.tmatmul ins(%left, %right : !left, !right) outs(%acc : !acc)
    pto.tmov ins(%acc : !acc) outs(%t : !vec)
  }
  return
}
