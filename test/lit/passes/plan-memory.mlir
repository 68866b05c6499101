// RUN: ptoc-opt %s --split-input-file -p pto-add-scratch,pto-plan-memory | filecheck %s

// While there is room no address is reused, since reuse makes one op wait for another.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @room_to_spare
// CHECK:       %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %b = pto.alloc_tile addr = %c1024_i64
func.func @room_to_spare(%f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  pto.texpands ins(%f : f32) outs(%b : !t)
  return
}

// -----
// Two tiles fit where a larger one was.
!big = !pto.tile_buf<vec, 144x256xf32>
!half = !pto.tile_buf<vec, 72x256xf32>
// CHECK-LABEL: @split_freed_space
// CHECK:       %big = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %b = pto.alloc_tile addr = %c73728_i64
func.func @split_freed_space(%f: f32) {
  %big = pto.alloc_tile : !big
  %a = pto.alloc_tile : !half
  %b = pto.alloc_tile : !half
  pto.texpands ins(%f : f32) outs(%big : !big)
  pto.texpands ins(%f : f32) outs(%a : !half)
  pto.texpands ins(%f : f32) outs(%b : !half)
  pto.tadd ins(%a, %b : !half, !half) outs(%a : !half)
  return
}

// -----
// If nothing else fits, an op runs in place on a source that dies there.
!t = !pto.tile_buf<vec, 128x256xf32>
// CHECK-LABEL: @in_place
// CHECK:       %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %b = pto.alloc_tile addr = %c0_i64
func.func @in_place(%f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  pto.texp ins(%a : !t) outs(%b : !t)
  return
}

// -----
// The arms of a branch share memory.
!t = !pto.tile_buf<vec, 128x256xf32>
// CHECK-LABEL: @either_arm
// CHECK:       %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %b = pto.alloc_tile addr = %c0_i64
func.func @either_arm(%f: f32, %c: i1) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  scf.if %c {
    pto.texpands ins(%f : f32) outs(%a : !t)
  } else {
    pto.texpands ins(%f : f32) outs(%b : !t)
  }
  return
}

// -----
// A tile with an address keeps it, and the others keep clear. Each space is planned by itself.
!t = !pto.tile_buf<vec, 8x32xf32>
!l1 = !pto.tile_buf<mat, 16x16xf16, blayout=col_major, slayout=row_major>
// CHECK-LABEL: @partly_placed
// CHECK:       %fixed = pto.alloc_tile addr = %at
// CHECK-NEXT:  %free = pto.alloc_tile addr = %c1536_i64
// CHECK-NEXT:  %other = pto.alloc_tile addr = %c0_i64
func.func @partly_placed(%f: f32, %x: !pto.partition_tensor_view<16x16xf16>) {
  %at = arith.constant 512 : i64
  %fixed = pto.alloc_tile addr = %at : !t
  %free = pto.alloc_tile : !t
  %other = pto.alloc_tile : !l1
  pto.texpands ins(%f : f32) outs(%fixed : !t)
  pto.texpands ins(%f : f32) outs(%free : !t)
  pto.tload ins(%x : !pto.partition_tensor_view<16x16xf16>) outs(%other : !l1)
  return
}

// -----
// An op that needs scratch is given some.
!t = !pto.tile_buf<vec, 16x16xf32>
// CHECK-LABEL: @scratch
// CHECK:       %tmp = pto.alloc_tile addr = %c2048_i64
// CHECK-NEXT:  pto.ttrans ins(%a, %tmp
func.func @scratch() {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.ttrans ins(%a : !t) outs(%b : !t)
  return
}

// -----
// In manual mode an address is reused once the author's flags order the reuse.
!t = !pto.tile_buf<vec, 128x256xf32>
!w = !pto.partition_tensor_view<128x256xf32>
// CHECK-LABEL: @ordered_reuse
// CHECK:       %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %b = pto.alloc_tile addr = %c0_i64
func.func @ordered_reuse(%x: !w, %f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.texpands ins(%f : f32) outs(%b : !t)
  return
}

// -----
// The cube adds into its result, so that is where the accumulator must be.
!a = !pto.tile_buf<left, 64x64xf16, slayout=row_major>
!b = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!c = !pto.tile_buf<acc, 64x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
// CHECK-LABEL: @accumulator
// CHECK:       %c = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT:  %d = pto.alloc_tile addr = %c0_i64
func.func @accumulator() {
  %a = pto.alloc_tile : !a
  %b = pto.alloc_tile : !b
  %c = pto.alloc_tile : !c
  %d = pto.alloc_tile : !c
  pto.tmatmul ins(%a, %b : !a, !b) outs(%c : !c)
  pto.tmatmul.acc ins(%c, %a, %b : !c, !a, !b) outs(%d : !c)
  return
}

// -----
// Where tiles must share, those on the two sides of a branch do, as no round waits for both.
!t = !pto.tile_buf<vec, 96x256xf32>
!w = !pto.partition_tensor_view<96x256xf32>
// CHECK-LABEL: @sides_of_a_branch
// CHECK:       %first = pto.alloc_tile addr = [[SHARED:%[a-z0-9_]+]]
// CHECK:       %later = pto.alloc_tile addr = [[SHARED]]
// CHECK-NOT:   %always = pto.alloc_tile addr = [[SHARED]]
func.func @sides_of_a_branch(%x: !w, %y: !w, %n: index, %is_first: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.if %is_first {
      %first = pto.alloc_tile : !t
      pto.tload ins(%x : !w) outs(%first : !t)
      pto.tstore ins(%first : !t) outs(%y : !w)
    } else {
      %later = pto.alloc_tile : !t
      pto.tload ins(%y : !w) outs(%later : !t)
      pto.tstore ins(%later : !t) outs(%x : !w)
    }
    %always = pto.alloc_tile : !t
    pto.tload ins(%x : !w) outs(%always : !t)
    pto.tstore ins(%always : !t) outs(%y : !w)
  }
  return
}
