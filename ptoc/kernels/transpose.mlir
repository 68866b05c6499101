// dst = the transpose of src, both 64 x 64 f16, on one block.
//
// Auto mode: the compiler supplies the addresses, the flags and, on A3, the transpose's tmp.

!tile = !pto.tile_buf<vec, 64x64xf16>
!matrix = !pto.tensor_view<64x64xf16>
!window = !pto.partition_tensor_view<64x64xf16>

module {
  func.func @transpose(%src: !pto.ptr<f16>, %dst: !pto.ptr<f16>)
      attributes {pto.entry, pto.kernel_kind = #pto.kernel_kind<vector>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %n = arith.constant 64 : index

    %all_src = pto.make_tensor_view %src, shape = [%n, %n], strides = [%n, %c1] : !matrix
    %all_dst = pto.make_tensor_view %dst, shape = [%n, %n], strides = [%n, %c1] : !matrix
    %src_gm = pto.partition_view %all_src, offsets = [%c0, %c0], sizes = [%n, %n]
        : !matrix -> !window
    %dst_gm = pto.partition_view %all_dst, offsets = [%c0, %c0], sizes = [%n, %n]
        : !matrix -> !window

    %given = pto.alloc_tile : !tile
    %turned = pto.alloc_tile : !tile
    pto.tload ins(%src_gm : !window) outs(%given : !tile)
    pto.ttrans ins(%given : !tile) outs(%turned : !tile)
    pto.tstore ins(%turned : !tile) outs(%dst_gm : !window)
    return
  }
}
