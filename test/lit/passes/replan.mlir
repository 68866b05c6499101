// RUN: ptoc-opt %s --split-input-file -p pto-replan | filecheck %s

// Tiles that pass data by address stay in one buffer. A tile that only reuses the address is freed.
!t = !pto.tile_buf<vec, 8x32xf32>
!half = !pto.tile_buf<vec, 4x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
// CHECK-LABEL: @by_address
// CHECK:       %buffer = pto.alloc_tile : !pto.tile_buf<vec, 1x1024xi8>
// CHECK-NEXT:  %written = pto.carve %buffer[0]
// CHECK-NEXT:  %read = pto.carve %buffer[512]
// CHECK-NEXT:  %later = pto.alloc_tile : !pto.tile_buf<vec, 8x32xf32>
func.func @by_address(%x: !w, %f: f32) {
  %c0 = arith.constant 0 : i64
  %c512 = arith.constant 512 : i64
  %written = pto.alloc_tile addr = %c0 : !t
  %read = pto.alloc_tile addr = %c512 : !half
  %later = pto.alloc_tile addr = %c0 : !t
  pto.tload ins(%x : !w) outs(%written : !t)
  pto.texp ins(%read : !half) outs(%read : !half)
  pto.texpands ins(%f : f32) outs(%later : !t)
  pto.tstore ins(%later : !t) outs(%x : !w)
  return
}

// -----
// Data that goes round the back edge needs a buffer from outside the loop.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @carried
// CHECK:       %buffer = pto.alloc_tile :
// CHECK-NEXT:  scf.for
// CHECK-NEXT:    %sum = pto.carve %buffer[0]
func.func @carried(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at = arith.constant 0 : i64
  scf.for %i = %c0 to %n step %c1 {
    %sum = pto.alloc_tile addr = %at : !t
    pto.texp ins(%sum : !t) outs(%sum : !t)
  }
  return
}

// -----
// Where one address is known only at run time, the whole space stays as it is.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @unknown_address
// CHECK:       %a = pto.alloc_tile addr = %c0
// CHECK-NEXT:  %b = pto.alloc_tile addr = %at
func.func @unknown_address(%at: i64) {
  %c0 = arith.constant 0 : i64
  %a = pto.alloc_tile addr = %c0 : !t
  %b = pto.alloc_tile addr = %at : !t
  pto.texp ins(%a : !t) outs(%b : !t)
  return
}
