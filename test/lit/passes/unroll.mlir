// RUN: ptoc-opt %s --split-input-file -p pto-unroll | filecheck %s

// Two iterations become one, with no branch. An odd one out follows the loop.
!t = !pto.tile_buf<vec, 8x32xf32>
!part = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @ping_pong
// CHECK:       [[WHOLE:%.+]] = arith.subi %n, %c1
// CHECK:       scf.for %i = %c0 to [[WHOLE]] step %c2
// CHECK-NEXT:  pto.tload {{.*}} outs(%ping
// CHECK-NEXT:  pto.tabs ins(%ping
// CHECK:       pto.tload {{.*}} outs(%pong
// CHECK-NEXT:  pto.tneg ins(%pong
// CHECK:       scf.if %left
// CHECK-NEXT:  pto.tload {{.*}} outs(%ping
// CHECK-NEXT:  pto.tabs ins(%ping
// CHECK-NEXT:  }
func.func @ping_pong(%x: !part, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %ping = pto.alloc_tile : !t
  %pong = pto.alloc_tile : !t
  scf.for %i = %c0 to %n step %c1 {
    %parity = arith.remui %i, %c2 : index
    %even = arith.cmpi eq, %parity, %c0 : index
    scf.if %even {
      pto.tload ins(%x : !part) outs(%ping : !t)
      pto.tabs ins(%ping : !t) outs(%ping : !t)
    } else {
      pto.tload ins(%x : !part) outs(%pong : !t)
      pto.tneg ins(%pong : !t) outs(%pong : !t)
    }
  }
  return
}

// -----
// Which side comes first depends on an argument, so the loop stays.
!t = !pto.tile_buf<vec, 8x32xf32>
!part = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @unknown_start
// CHECK:       scf.for %i = %first to %n step %c1
// CHECK:       scf.if %even
func.func @unknown_start(%x: !part, %first: index, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %t = pto.alloc_tile : !t
  scf.for %i = %first to %n step %c1 {
    %parity = arith.remui %i, %c2 : index
    %even = arith.cmpi eq, %parity, %c0 : index
    scf.if %even {
      pto.tload ins(%x : !part) outs(%t : !t)
    } else {
      pto.tneg ins(%t : !t) outs(%t : !t)
    }
  }
  return
}
