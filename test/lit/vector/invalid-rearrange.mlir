// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of rearranging and generating ops refuse.

!a = !pto.tile_buf<vec, 16x16xi64>
func.func @wide_elements(%p: !a, %q: !a) {
  // expected-error@+1 {{takes i8, i16, i32, f16, bf16, f32 on A3, but src is i64}}
  pto.ttrans ins(%p : !a) outs(%q : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf16>
!b = !pto.tile_buf<vec, 32x8xf16>
module attributes {pto.target_arch = "a5"} {
  func.func @short_rows(%p: !a, %q: !b) {
    // expected-error@+1 {{expects the lines of dst to be a multiple of 32 bytes, not 16}}
    pto.ttrans ins(%p : !a) outs(%q : !b)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 16x64xf32>
!b = !pto.tile_buf<vec, 1x8xf32>
!c = !pto.tile_buf<vec, 64x16xf32>
func.func @small_scratch(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{needs 4096 bytes in tmp, which has 32}}
  pto.ttrans ins(%p, %q : !a, !b) outs(%r : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 16x16xf32>
func.func @onto_itself(%p: !a) {
  // expected-error@+1 {{expects src and dst to be different tiles}}
  pto.ttrans ins(%p : !a) outs(%p : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf32>
!b = !pto.tile_buf<vec, 8x40xf32>
!c = !pto.tile_buf<vec, 8x64xf32>
func.func @no_room(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{cannot fit 32 + 40 columns in the 64 of dst}}
  pto.tconcat ins(%p, %q : !a, !b) outs(%r : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf32>
!b = !pto.tile_buf<vec, 8x8xf32>
!c = !pto.tile_buf<vec, 8x64xf32>
func.func @float_counts(%p: !a, %q: !a, %r: !b, %s: !b, %t: !c) {
  // expected-error@+1 {{takes i8, i16, i32 on A3, but count0 is f32}}
  pto.tconcatidx ins(%p, %q, %r, %s : !a, !a, !b, !b) outs(%t : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x8xf32>
func.func @interleave_on_a3(%p: !a, %q: !a, %r: !a, %s: !a) {
  // expected-error@+1 {{needs A5, not A3}}
  pto.tinterleave ins(%p, %q : !a, !a) outs(%r, %s : !a, !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf32>
!b = !pto.tile_buf<vec, 8x8xf32>
module attributes {pto.target_arch = "a5"} {
  func.func @halves_of_the_wrong_width(%p: !a, %q: !b, %r: !b) {
    // expected-error@+1 {{expects dst0 to have valid shape 8x16}}
    pto.tdeinterleave ins(%p : !a) outs(%q, %r : !b, !b)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 8x32xf32, valid=5x27>
!b = !pto.tile_buf<vec, 8x32xf32>
func.func @no_pad_value(%p: !a, %q: !b) {
  // expected-error@+1 {{expects dst to have a pad value: pad=1, 2 or 3}}
  pto.tfillpad ins(%p : !a) outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x64xf32>
!b = !pto.tile_buf<vec, 8x32xf32, pad=1>
func.func @shrinks(%p: !a, %q: !b) {
  // expected-error@+1 {{cannot fit src, 8x64, in dst, 8x32}}
  pto.tfillpad ins(%p : !a) outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x32xi16>
func.func @start_of_another_type(%p: i32, %q: !a) {
  // expected-error@+1 {{expects start to be i16, as dst is, not i32}}
  pto.tci ins(%p : i32) outs(%q : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x192xf32>
!b = !pto.tile_buf<vec, 1x32xi16>
func.func @small_counting_scratch(%p: i16, %q: !a, %r: !b) {
  // expected-error@+1 {{needs 1792 bytes in tmp, which has 768}}
  pto.tci ins(%p, %q : i16, !a) outs(%r : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x8xf32>
func.func @neither_triangle(%p: i32, %q: !a) {
  // expected-error@+1 {{expects upperOrLower to be 0 (lower) or 1 (upper)}}
  pto.ttri ins(%p {upperOrLower = 2 : i32} : i32) outs(%q : !a)
  return
}
