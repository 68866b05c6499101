// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of sorts and merges refuse.

!a = !pto.tile_buf<vec, 1x32xi32>
!b = !pto.tile_buf<vec, 1x64xi32>
func.func @integer_values(%p: !a, %q: !a, %r: !b) {
  // expected-error@+1 {{takes f16, f32 on A3, but src is i32}}
  pto.tsort32 ins(%p, %q : !a, !a) outs(%r : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x32xf16>
!b = !pto.tile_buf<vec, 1x32xi16>
!c = !pto.tile_buf<vec, 1x128xf16>
func.func @narrow_indices(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{takes i32 on A3, but idx is i16}}
  pto.tsort32 ins(%p, %q : !a, !b) outs(%r : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 2x64xf32, valid=2x40>
!b = !pto.tile_buf<vec, 1x64xui32>
!c = !pto.tile_buf<vec, 1x64xf32>
!d = !pto.tile_buf<vec, 2x128xf32>
func.func @small_tail_scratch(%p: !a, %q: !b, %r: !c, %s: !d) {
  // expected-error@+1 {{needs 512 bytes in tmp, which has 256}}
  pto.tsort32 ins(%p, %q, %r : !a, !b, !c) outs(%s : !d)
  return
}

// -----

!a = !pto.tile_buf<vec, 2x256xf32>
func.func @two_rows(%p: !a, %q: i32, %r: !a) {
  // expected-error@+1 {{expects src0 to be one row, not 2}}
  pto.tmrgsort ins(%p, %q : !a, i32) outs(%r : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x256xf32>
!b = !pto.tile_buf<vec, 1x512xf32>
func.func @widths_differ(%p: !a, %q: i32, %r: !b) {
  // expected-error@+1 {{expects one width, but src has 256 columns and dst has 512}}
  pto.tmrgsort ins(%p, %q : !a, i32) outs(%r : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
func.func @small_merge_scratch(%p: !a, %q: !a, %r: !a, %s: !a, %t: vector<4xi16>) {
  // expected-error@+1 {{needs 512 bytes in tmp, which has 256}}
  pto.tmrgsort ins(%p, %q, %r {exhausted = false} : !a, !a, !a) outs(%s, %t : !a, vector<4xi16>)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
!b = !pto.tile_buf<vec, 1x128xf32>
func.func @no_counts(%p: !a, %q: !a, %r: !b) {
  // expected-error@+1 {{expects outs(dst, vector<4xi16> counts)}}
  pto.tmrgsort ins(%p, %q no_tmp {exhausted = false} : !a, !a) outs(%r : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
func.func @one_list_and_a_tmp(%p: !a, %q: !a, %r: !a, %s: vector<4xi16>) {
  // expected-error@+1 {{expects a run length, or 2 to 4 lists}}
  pto.tmrgsort ins(%p, %q {exhausted = false} : !a, !a) outs(%r, %s : !a, vector<4xi16>)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x256xf32>
func.func @run_length_counts_elements_not_pairs(%p: !a, %q: !a) {
  %pairs = arith.constant 32 : i32
  // expected-error@+1 {{expects a run length that is a positive multiple of 64, not 32}}
  pto.tmrgsort ins(%p, %pairs : !a, i32) outs(%q : !a)
  return
}
