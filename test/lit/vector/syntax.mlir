// RUN: ptoc-opt %s | ptoc-opt - | filecheck %s
// Attributes and optional operands are printed where ptoas expects them.

!t = !pto.tile_buf<vec, 8x32xf32>
!row = !pto.tile_buf<vec, 1x32xf32>
!places = !pto.tile_buf<vec, 1x32xi32>
!mask = !pto.tile_buf<vec, 8x32xi8>
func.func @forms(%a: !t, %b: !t, %row: !row, %places: !places, %mask: !mask, %s: f32) {
  // CHECK: pto.tcmps ins(%a, %s {cmpMode = #pto<cmp lt>} : {{.*}}) outs(%mask : {{.*}}){{$}}
  pto.tcmps ins(%a, %s {cmpMode = #pto<cmp lt>} : !t, f32) outs(%mask : !mask)
  // CHECK: pto.tsels ins(%mask, %a, %row, %s : {{.*}}) outs(%b
  pto.tsels ins(%mask, %a, %row, %s : !mask, !t, !row, f32) outs(%b : !t)
  // CHECK: pto.tcolsum ins(%a, %b {isBinary = true} : {{.*}}) outs(%row : {{.*}}){{$}}
  pto.tcolsum ins(%a, %b {isBinary = true} : !t, !t) outs(%row : !row)
  // CHECK: pto.tcolsum ins(%a : {{.*}}) outs(%row : {{.*}}) {isBinary = true}
  pto.tcolsum ins(%a : !t) outs(%row : !row) {isBinary = true}
  // CHECK: pto.tdivs ins(%s, %a : f32, {{.*}}) {precisionType = #pto<div_precision intrinsic>}
  pto.tdivs ins(%s, %a : f32, !t) outs(%b : !t) {precisionType = #pto<div_precision intrinsic>}
  // CHECK: pto.tcolargmax ins(%a : {{.*}}) outs(%places, %row : {{.*}}){{$}}
  pto.tcolargmax ins(%a : !t) outs(%places, %row : !places, !row)
  return
}
