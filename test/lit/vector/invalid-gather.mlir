// RUN: ptoc-opt %s --split-input-file --verify-diagnostics
// What the verifiers of gathers and scatters refuse.

!a = !pto.tile_buf<vec, 1x64xf32>
!b = !pto.tile_buf<vec, 1x32xf32>
func.func @no_axis(%p: !a, %q: !b) {
  // expected-error@+1 {{expects the axis "row" or "col" after the type of src}}
  pto.tgather ins(%p, {maskPattern = #pto.mask_pattern<P0101>} : !a) outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x128xf32>
!b = !pto.tile_buf<vec, 1x32xf32>
func.func @source_wider_than_the_mask_needs(%p: !a, %q: !b) {
  // expected-error@+1 {{with P0101 pairs a valid shape of 1x32 with one of 1x64, not 1x128}}
  pto.tgather ins(%p, {maskPattern = #pto.mask_pattern<P0101>} : !a, "row") outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xi8>
!b = !pto.tile_buf<vec, 1x32xi8>
func.func @masked_bytes_on_a3(%p: !a, %q: !b) {
  // expected-error@+1 {{takes i16, i32, f16, bf16, f32 on A3, but src is i8}}
  pto.tgather ins(%p, {maskPattern = #pto.mask_pattern<P1010>} : !a, "row") outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 2x64xf32>
!b = !pto.tile_buf<vec, 2x64xf32, valid=2x32>
func.func @gaps_in_dst(%p: !a, %q: !b) {
  // expected-error@+1 {{expects all 64 columns of dst to be valid}}
  pto.tgather ins(%p, {maskPattern = #pto.mask_pattern<P0101>} : !a, "row") outs(%q : !b)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf16>
!b = !pto.tile_buf<vec, 1x32xi16>
!c = !pto.tile_buf<vec, 1x32xf16>
func.func @narrow_indices_on_a3(%p: !a, %q: !b, %r: !c) {
  // expected-error@+1 {{takes i32 on A3, but indices is i16}}
  pto.tgather ins(%p, %q : !a, !b) outs(%r : !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
!b = !pto.tile_buf<vec, 1x64xi32>
!c = !pto.tile_buf<vec, 1x8xi32>
func.func @unordered_comparison(%p: !a, %q: f32, %r: !b, %s: !c) {
  // expected-error@+1 {{compares by eq or gt, not lt}}
  pto.tgather ins(%p, %q : !a, f32) outs(%r, %s : !b, !c) {cmpMode = #pto<cmp lt>}
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
!b = !pto.tile_buf<vec, 1x64xi32>
!c = !pto.tile_buf<vec, 1x8xi32>
func.func @k_of_another_type(%p: !a, %q: f16, %r: !b, %s: !c) {
  // expected-error@+1 {{expects k to be f32, as src is, not f16}}
  pto.tgather ins(%p, %q : !a, f16) outs(%r, %s : !b, !c)
  return
}

// -----

!a = !pto.tile_buf<vec, 1x64xf32>
!b = !pto.tile_buf<vec, 1x64xi32>
!c = !pto.tile_buf<vec, 1x8xi32>
module attributes {pto.target_arch = "a5"} {
  func.func @signed_positions_on_a5(%p: !a, %q: f32, %r: !b, %s: !c) {
    // expected-error@+1 {{takes ui32 on A5, but dst is i32}}
    pto.tgather ins(%p, %q : !a, f32) outs(%r, %s : !b, !c)
    return
  }
}

// -----

!a = !pto.tile_buf<vec, 8x64xf32>
!b = !pto.tile_buf<vec, 8x64xi32>
func.func @an_offset_for_each_element(%p: !a, %q: !b, %r: !a) {
  // expected-error@+1 {{expects 8 offsets in a row (one for each 32 bytes of dst, in eights), not 64}}
  pto.tgatherb ins(%p, %q : !a, !b) outs(%r : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf16>
!b = !pto.tile_buf<vec, 8x32xi32>
func.func @index_width(%p: !a, %q: !b, %r: !a) {
  // expected-error@+1 {{takes i16 on A3, but indices is i32}}
  pto.tscatter ins(%p, %q : !a, !b) outs(%r : !a)
  return
}

// -----

!a = !pto.tile_buf<vec, 8x32xf16>
!b = !pto.tile_buf<vec, 16x32xf16>
func.func @too_few_rows_to_spread_over(%p: !a, %q: !b) {
  // expected-error@+1 {{with P0010 pairs a valid shape of 8x32 with one of 32x32, not 16x32}}
  pto.tscatter ins(%p, {maskPattern = #pto.mask_pattern<P0010>} : !a, "col") outs(%q : !b)
  return
}
