// RUN: ptoc-opt %s --split-input-file | ptoc-opt - --split-input-file | filecheck %s
// Long, short and older spellings are all printed as ptoas 0.80 reads them.

// CHECK-LABEL: @types
// CHECK-SAME: %long: !pto.tile_buf<vec, 16x64xf16, valid=?x60, pad=2>
// CHECK-SAME: %ring: !pto.multi_tile_buf<!pto.tile_buf<vec, 1x8xf32>, count=2>
// CHECK-SAME: %ub: !pto.ptr<f32, ub>, %gm: !pto.ptr<f32>
!long = !pto.tile_buf<loc=vec, dtype=f16, rows=16, cols=64, v_row=?, v_col=60,
                      blayout=row_major, slayout=none_box, fractal=512, pad=2>
func.func @types(%long: !long, %ring: !pto.multi_tile_buf<vec, 1x8xf32, count=2>,
                 %ub: !pto.ptr<f32, vec>, %gm: !pto.ptr<f32, gm>) {
  return
}

// -----

// The target decides the order of the boxes in L0A.
// CHECK: @left(%t: !pto.tile_buf<left, 16x16xf16, blayout=col_major, slayout=row_major>)
!left = !pto.tile_buf<left, 16x16xf16, blayout=row_major, slayout=row_major>
module attributes {pto.target_arch = "a5"} {
  func.func @left(%t: !left) {
    return
  }
}

// -----

// CHECK-LABEL: @pointers
func.func @pointers(%p: !pto.ptr<f32>, %i: index, %n: i32) {
  // CHECK-NEXT: %q = pto.addptr %p, %i : !pto.ptr<f32>, index -> !pto.ptr<f32>
  %q = pto.addptr %p, %i : <f32> -> <f32>
  // CHECK-NEXT: %x = pto.load %q[%i] : !pto.ptr<f32>, index -> f32
  %x = pto.load_scalar %q[%i] : !pto.ptr<f32> -> f32
  // CHECK-NEXT: pto.store %x, %p[%i] : !pto.ptr<f32>, index, f32
  pto.store_scalar %x, %p[%i] : !pto.ptr<f32>, f32
  // CHECK-NEXT: pto.store %x, %p[%n] : !pto.ptr<f32>, i32, f32
  pto.store %x, %p[%n] : !pto.ptr<f32>, i32, f32
  // CHECK-NEXT: %address = pto.castptr %p : !pto.ptr<f32> -> i64
  %address = pto.ptrtoint %p : !pto.ptr<f32> -> i64
  return
}

// -----

// CHECK-LABEL: @inferred_results
!view = !pto.tensor_view<?x?xf32, #pto.layout<dn>>
!tile = !pto.tile_buf<vec, 16x16xf32>
func.func @inferred_results(%view: !view, %tile: !tile, %i: index) {
  %c8 = arith.constant 8 : index
  // CHECK: -> !pto.partition_tensor_view<8x?xf32, #pto.layout<dn>>
  %window = pto.partition_view %view, offsets = [%i, %i], sizes = [%c8, %i] : !view
  // CHECK-NEXT: -> !pto.tile_buf<vec, 4x8xf32, valid=?x8>
  %part = pto.subview %tile[%i, %c8] sizes [4, 8] valid [%i, %c8] : !tile
  // CHECK-NEXT: %copy = pto.copy_tile_descriptor %tile : !pto.tile_buf<vec, 16x16xf32>{{$}}
  %copy = pto.copy_tile_descriptor %tile : !tile
  return
}

// -----

// CHECK-LABEL: @synchronisation
func.func @synchronisation() {
  // CHECK-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
  pto.set_flag[#pto.pipe<PIPE_MTE2>, #pto.pipe<PIPE_V>, #pto.event<EVENT_ID1>]
  // CHECK-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
  pto.wait_flag["PIPE_MTE2", "PIPE_V", "EVENT_ID1"]
  // CHECK-NEXT: pto.get_buf[#pto.pipe<PIPE_V>, 3, 0]
  pto.get_buf "PIPE_V", 3
  // CHECK-NEXT: pto.barrier <PIPE_ALL>
  "pto.barrier"() <{pipe = #pto.pipe<PIPE_ALL>}> : () -> ()
  return
}

// -----

// CHECK: module @inner
// CHECK-NEXT: func.func private @helper(i32) -> i32
module {
  module @inner {
    func.func private @helper(i32) -> i32
    func.func @control(%n: i32, %go: i1) {
      // CHECK: %end = arith.index_castui %n : i32 to index
      %end = arith.index_castui %n : i32 to index
      // CHECK-NEXT: iter_args(%sum = %n) -> (i32)
      %total = scf.for %i = %end to %end step %end iter_args(%sum = %n) -> i32 {
        // CHECK-NEXT: %next = scf.if %go -> (i32)
        %next = scf.if %go -> i32 {
          // CHECK-NEXT: %called = func.call @helper(%sum) : (i32) -> i32
          %called = func.call @helper(%sum) : (i32) -> i32
          scf.yield %called : i32
        } else {
          scf.yield %sum : i32
        }
        scf.yield %next : i32
      }
      return
    }
  }
}

// -----

// An alias may stand inside another type.
// CHECK: @aliases(%ring: !pto.multi_tile_buf<!pto.tile_buf<vec, 1x8xf32>, count=2>, %p: !pto.ptr<f32>)
!element = f32
!slot = !pto.tile_buf<vec, 1x8x!element>
func.func @aliases(%ring: !pto.multi_tile_buf<!slot, count=2>, %p: !pto.ptr<!element>) {
  return
}

// -----

// CHECK-LABEL: @without_parentheses
func.func @without_parentheses(%i: index, %again: i1) {
  // CHECK: scf.while () : () -> ()
  scf.while : () -> () {
    scf.condition(%again)
  } do {
    scf.yield
  }
  // CHECK: iter_args(%last = %i) -> (index) {
  %end = scf.for %j = %i to %i step %i iter_args(%last = %i) -> index {
    scf.yield %j : index
  }
  return
}

// -----

// The generic form has its own order of operands, and its own names for some properties.
// CHECK-LABEL: @generic
!t = !pto.tile_buf<vec, 1x128xf32>
!long = !pto.tile_buf<vec, 1x256xf32>
!half = !pto.tile_buf<vec, 1x128xf16>
func.func @generic(%a: !t, %b: !t, %tmp: !t, %h: !half, %out: !long, %wide: !long, %n: vector<4xi16>) {
  // CHECK-NEXT: pto.trsqrt ins(%a, %tmp : {{.*}}) outs(%b :
  "pto.trsqrt"(%a, %b, %tmp) : (!t, !t, !t) -> ()
  // CHECK-NEXT: pto.tpow ins(%a, %a, %tmp : {{.*}}) outs(%b :
  "pto.tpow"(%a, %a, %b, %tmp) : (!t, !t, !t, !t) -> ()
  // CHECK-NEXT: pto.tcvt ins(%a {satmode = #pto<saturation_mode OFF>} : {{.*}}) outs(%h :
  "pto.tcvt"(%a, %h) <{sat_mode = #pto<saturation_mode OFF>}> {operandSegmentSizes = array<i32: 1, 0, 1>} : (!t, !half) -> ()
  // CHECK-NEXT: pto.tmrgsort ins(%a, %b, %wide {exhausted = false} : {{.*}}) outs(%out, %n :
  "pto.tmrgsort"(%a, %b, %out, %wide, %n) <{operandSegmentSizes = array<i32: 2, 0, 1, 1, 1>}> : (!t, !t, !long, !long, vector<4xi16>) -> ()
  return
}

// -----

// CHECK: pto.tquant ins(%src, %scale : {{.*}}) outs(%dst, %tmp :
!t = !pto.tile_buf<vec, 32x32xf32>
!column = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
!bytes = !pto.tile_buf<vec, 32x32xi8>
func.func @generic_tquant(%src: !t, %scale: !column, %tmp: !t, %dst: !bytes) {
  "pto.tquant"(%src, %scale, %tmp, %dst) <{operandSegmentSizes = array<i32: 1, 1, 0, 1, 1>, quant_type = #pto<quant_type INT8_SYM>}> : (!t, !column, !t, !bytes) -> ()
  return
}
