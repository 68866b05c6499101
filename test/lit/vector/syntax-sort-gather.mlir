// RUN: ptoc-opt %s | ptoc-opt - | filecheck %s
// The irregular spellings of merges, gathers and conversions survive printing and reading again.

!list = !pto.tile_buf<vec, 1x64xf32>
!both = !pto.tile_buf<vec, 1x128xf32>
!ints = !pto.tile_buf<vec, 1x64xi32>

func.func @merges(%a: !list, %b: !list, %tmp: !both, %dst: !both, %taken: vector<4xi16>) {
  // CHECK: pto.tmrgsort ins(%a, %b, %tmp {exhausted = true} : {{.*}}) outs(%dst, %taken :
  pto.tmrgsort ins(%a, %b, %tmp {exhausted = true} : !list, !list, !both)
      outs(%dst, %taken : !both, vector<4xi16>)
  // CHECK-NEXT: pto.tmrgsort ins(%a, %b no_tmp {exhausted = false} :
  pto.tmrgsort ins(%a, %b no_tmp {exhausted = false} : !list, !list)
      outs(%dst, %taken : !both, vector<4xi16>)
  return
}

func.func @gathers(%wide: !both, %src: !list, %k: f32, %tmp: !ints, %at: !ints, %counts: !ints) {
  // CHECK: pto.tgather ins(%wide, {maskPattern = #pto.mask_pattern<P1010>} : {{.*}}, "row") outs(%src
  pto.tgather ins(%wide, {maskPattern = #pto.mask_pattern<P1010>} : !both, "row") outs(%src : !list)
  // CHECK-NEXT: pto.tgather ins(%src, %k, %tmp : {{.*}}) outs(%at, %counts : {{.*}}) {cmpMode = #pto<cmp gt>}
  pto.tgather ins(%src, %k, %tmp : !list, f32, !ints) outs(%at, %counts : !ints, !ints)
      {cmpMode = #pto<cmp gt>}
  // CHECK-NEXT: pto.tscatter ins(%src, %at : {{.*}}) outs(%wide
  "pto.tscatter"(%src, %wide, %at) : (!list, !both, !ints) -> ()
  return
}

func.func @conversions(%src: !list, %dst: !ints) {
  // CHECK: pto.tcvt ins(%src {satmode = #pto<saturation_mode OFF>} :
  pto.tcvt ins(%src {sat_mode = #pto<saturation_mode OFF>} : !list) outs(%dst : !ints)
  return
}
