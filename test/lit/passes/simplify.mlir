// RUN: ptoc-opt %s -p pto-simplify,pto-hoist | filecheck %s

!t = !pto.tile_buf<vec, 8x32xf32>
!big = !pto.tile_buf<vec, 256x128xf32>
!part = !pto.partition_tensor_view<8x32xf32>
!wide = !pto.partition_tensor_view<256x128xf32>

// The weight and what follows from it are made once, if the loop runs. %y is stored to.
// CHECK-LABEL: @invariant
// CHECK:       scf.if %runs
// CHECK:       pto.tload ins(%w
// CHECK:       pto.texp
// CHECK-NEXT:  scf.for
// CHECK:       pto.tload ins(%y
func.func @invariant(%w: !part, %y: !part, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %a = pto.alloc_tile : !t
    %b = pto.alloc_tile : !t
    %c = pto.alloc_tile : !t
    pto.tload ins(%w : !part) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%b : !t)
    pto.tload ins(%y : !part) outs(%c : !t)
    pto.tadd ins(%b, %c : !t, !t) outs(%c : !t)
    pto.tstore ins(%c : !t) outs(%y : !part)
  }
  return
}

// The first round stores what the tile held before the loop.
// CHECK-LABEL: @read_first
// CHECK:       scf.for
// CHECK-NEXT:  pto.tstore
// CHECK-NEXT:  pto.tload
func.func @read_first(%w: !part, %y: !part, %n: index, %f: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  scf.for %i = %c0 to %n step %c1 {
    pto.tstore ins(%a : !t) outs(%y : !part)
    pto.tload ins(%w : !part) outs(%a : !t)
  }
  return
}

// The two tiles fit only one after the other.
// CHECK-LABEL: @no_room
// CHECK:       scf.for
// CHECK-COUNT-2: pto.tload
func.func @no_room(%w: !wide, %y: !wide, %z: !wide, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %a = pto.alloc_tile : !big
    %b = pto.alloc_tile : !big
    pto.tload ins(%w : !wide) outs(%a : !big)
    pto.tstore ins(%a : !big) outs(%y : !wide)
    pto.tload ins(%w : !wide) outs(%b : !big)
    pto.tstore ins(%b : !big) outs(%z : !wide)
  }
  return
}

// CHECK-LABEL: @copies
// CHECK:       pto.tload {{.*}} outs(%a
// CHECK-NEXT:  pto.tabs ins(%a {{.*}} outs(%sum
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  pto.tadd ins(%sum, %a {{.*}} outs(%sum
// CHECK-NEXT:  }
// CHECK-NEXT:  pto.tstore
func.func @copies(%x: !part, %y: !part, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %sum = pto.alloc_tile : !t
  %next = pto.alloc_tile : !t
  pto.tload ins(%x : !part) outs(%a : !t)
  pto.tmov ins(%a : !t) outs(%b : !t)
  pto.tabs ins(%b : !t) outs(%sum : !t)
  scf.for %i = %c0 to %n step %c1 {
    pto.tadd ins(%sum, %b : !t, !t) outs(%next : !t)
    pto.tmov ins(%next : !t) outs(%sum : !t)
  }
  pto.tstore ins(%sum : !t) outs(%y : !part)
  return
}

// The copy keeps the old value, and so stays. The chain that leads nowhere goes.
// CHECK-LABEL: @needed_copy_and_dead_chain
// CHECK:       pto.tload
// CHECK-NEXT:  pto.tmov
// CHECK-NEXT:  pto.tneg
// CHECK-NEXT:  pto.tstore
// CHECK-NEXT:  pto.tstore
// CHECK-NEXT:  return
func.func @needed_copy_and_dead_chain(%x: !part, %y: !part) {
  %a = pto.alloc_tile : !t
  %old = pto.alloc_tile : !t
  %c = pto.alloc_tile : !t
  %d = pto.alloc_tile : !t
  pto.tload ins(%x : !part) outs(%a : !t)
  pto.tmov ins(%a : !t) outs(%old : !t)
  pto.tneg ins(%a : !t) outs(%a : !t)
  pto.tstore ins(%old : !t) outs(%y : !part)
  pto.tstore ins(%a : !t) outs(%x : !part)
  pto.texp ins(%a : !t) outs(%c : !t)
  pto.tadd ins(%c, %a : !t, !t) outs(%d : !t)
  return
}
