// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of conversions refuse.

!a = !pto.tile_buf<vec, 8x32xf32, valid=5x27>
!b = !pto.tile_buf<vec, 8x32xf16>
func.func @valid_shapes_differ(%p: !a, %q: !b) {
  // expected-error@+1 {{expects one valid shape, but src is 5x27 and dst is 8x32}}
  pto.tcvt ins(%p : !a) outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x128xf32>
!b = !pto.tile_buf<vec, 1x256xi8>
!c = !pto.tile_buf<vec, 8x128xi16>
func.func @small_wrapping_scratch(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{needs 512 bytes in tmp, which has 256}}
  pto.tcvt ins(%p, %q {satmode = #pto<saturation_mode OFF>} : !a, !b) outs(%r : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf16>
!b = !pto.tile_buf<vec, 8x32xf8E5M2>
module attributes {pto.target_arch = "a5"} {
  func.func @no_such_pair(%p: !a, %q: !b) {
    // expected-error@+1 {{cannot convert f16 to f8E5M2 on A5}}
    pto.tcvt ins(%p : !a) outs(%q : !b)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
!c = !pto.tile_buf<vec, 32x32xi8>
func.func @symmetric_with_an_offset(%p: !a, %q: !b, %r: !b, %s: !c) {
  // expected-error@+1 {{takes no offset for INT8_SYM}}
  pto.tquant ins(%p, %q, %r : !a, !b, !b) outs(%s : !c) {quant_type = #pto<quant_type INT8_SYM>}
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xf32>
!b = !pto.tile_buf<vec, 32x8xf32>
!c = !pto.tile_buf<vec, 32x32xi8>
func.func @scale_in_rows_on_a3(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{expects scale to be one valid column of a column-major tile}}
  pto.tquant ins(%p, %q : !a, !b) outs(%r : !c) {quant_type = #pto<quant_type INT8_SYM>}
  return
}

// -----

!a = !pto.tile_buf<vec, 32x32xi32>
!b = !pto.tile_buf<vec, 32x1xf32, blayout=col_major>
!c = !pto.tile_buf<vec, 32x32xf32>
func.func @wide_source(%p: !a, %q: !b, %r: !b, %s: !c) {
  // expected-error@+1 {{takes i8, i16 on A3, but src is i32}}
  pto.tdequant ins(%p, %q, %r : !a, !b, !b) outs(%s : !c)
  return
}
