// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// Errors in the text or in the control flow, and valid PTO that ptoc declines.

!w = !pto.partition_tensor_view<16x16xf32>
!t = !pto.tile_buf<vec, 16x16xf32>
func.func @misspelt(%w: !w, %t: !t) {
  // expected-error@+1 {{unknown op 'pto.tlaod'}}
  pto.tlaod ins(%w : !w) outs(%t : !t)
  return
}

// -----

func.func @superscript() {
  // expected-error@+1 {{this number cannot be read}}
  %n = arith.constant ² : i32
  return
}

// -----

func.func @string_left_open(%n: i32) {
  // expected-error@+1 {{is not closed on its line}}
  pto.print ins("a long format whose closing quote has been forgotten: %d, %n : i32)
  return
}

// -----

func.func @use_before_definition() {
  // expected-error@+1 {{%b}}
  %a = arith.addi %b, %b : index
  %b = arith.constant 1 : index
  return
}

// -----

!l = !pto.tile_buf<left, 16x16xf16, slayout=row_major>
!dst = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @missing_operand(%l: !l, %dst: !dst) {
  // expected-error@+1 {{expects ins(lhs, rhs), not 1 operands}}
  pto.tmatmul ins(%l : !l) outs(%dst : !dst)
  return
}

// -----

func.func @unknown_field() {
  // expected-error@+1 {{unknown parameter 'colour'}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 4x8xf32, colour=1>
  return
}

// -----

func.func @ninth_event() {
  // expected-error@+1 {{expected one of EVENT_ID0}}
  pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID8>]
  return
}

// -----

func.func @buffer_id() {
  // expected-error@+1 {{expects an id from 0 to 31}}
  pto.get_buf[#pto.pipe<PIPE_V>, 32]
  return
}

// -----

func.func @while_changes_type(%n: i32, %x: f32, %go: i1) {
  // expected-error@+1 {{passes on (f32) where (i32) is expected}}
  %r = scf.while (%i = %n) : (i32) -> i32 {
    scf.condition(%go) %x : f32
  } do {
  ^bb0(%j: i32):
    scf.yield %j : i32
  }
  return
}

// -----

func.func @cross_core() {
  // expected-error@+1 {{expects an id from 0 to 15, not 16}}
  pto.sync.set <PIPE_FIX>, 16
  return
}

// -----

func.func @doubles() {
  // expected-error@+1 {{does not cover f64 data}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 1x4xf64>
  return
}

// -----

func.func @memref() {
  // expected-error@+1 {{does not cover the memref dialect}}
  %m = memref.alloc() : memref<16xf32>
  return
}

// -----

!src = !pto.partition_tensor_view<16x16xf32>
!dst = !pto.tile_buf<vec, 16x16xf32>
func.func @load_with_an_offset(%src: !src, %dst: !dst, %n: i64) {
  // expected-error@+1 {{does not cover pto.tload with offset}}
  pto.tload ins(%src : !src) outs(%dst : !dst) offset = %n : i64
  return
}
