// The 1000 largest of the 1024 values in each row, in descending order, and their indices.
// Equal values keep their order. Block b takes rows b, b + blocks, b + 2 * blocks and so on.
//
//   src      rows x 1280 f32, of which 1024 columns are read
//   idx      1024 ui32, the index of each column
//   values   rows x 1000 f32
//   indices  rows x 1000 ui32
//
// The sort works on 8-byte pairs of a value and its index, so a pair fills 2 columns of f32.
//
// Auto mode: the compiler supplies the addresses, the second slots, the flags and the merge's tmp.

!row = !pto.tile_buf<vec, 1x1024xf32>
!index = !pto.tile_buf<vec, 1x1024xui32>
!pairs = !pto.tile_buf<vec, 1x2048xf32>
!half = !pto.tile_buf<vec, 1x1024xf32>
!top = !pto.tile_buf<vec, 1x2000xf32>
!words = !pto.tile_buf<vec, 1x2000xui32>
!values = !pto.tile_buf<vec, 1x1000xf32>
!indices = !pto.tile_buf<vec, 1x1000xui32>

!floats = !pto.tensor_view<?x?xf32>
!ints = !pto.tensor_view<?x?xui32>
!row_gm = !pto.partition_tensor_view<1x1024xf32>
!index_gm = !pto.partition_tensor_view<1x1024xui32>
!values_gm = !pto.partition_tensor_view<1x1000xf32>
!indices_gm = !pto.partition_tensor_view<1x1000xui32>

module {
  func.func @topk_auto_f32(%src: !pto.ptr<f32>, %idx: !pto.ptr<ui32>, %values: !pto.ptr<f32>,
      %indices: !pto.ptr<ui32>, %rows: index)
      attributes {pto.entry, pto.kernel_kind = #pto.kernel_kind<vector>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %k = arith.constant 1000 : index
    %cols = arith.constant 1024 : index
    %pitch = arith.constant 1280 : index
    // Runs of sorted pairs, measured in columns.
    %run32 = arith.constant 64 : i32
    %run128 = arith.constant 256 : i32
    %run512 = arith.constant 1024 : index
    %taken = arith.constant dense<0> : vector<4xi16>

    %block_i64 = pto.get_block_idx
    %blocks_i64 = pto.get_block_num
    %block = arith.index_cast %block_i64 : i64 to index
    %blocks = arith.index_cast %blocks_i64 : i64 to index
    %ahead = arith.subi %rows, %block : index
    %turns = arith.ceildivsi %ahead, %blocks : index

    %all_src = pto.make_tensor_view %src, shape = [%rows, %cols], strides = [%pitch, %c1] : !floats
    %all_idx = pto.make_tensor_view %idx, shape = [%c1, %cols], strides = [%cols, %c1] : !ints
    %all_values = pto.make_tensor_view %values, shape = [%rows, %k], strides = [%k, %c1] : !floats
    %all_indices = pto.make_tensor_view %indices, shape = [%rows, %k], strides = [%k, %c1] : !ints

    %index = pto.alloc_tile : !index
    %row = pto.alloc_tile : !row
    %ping = pto.alloc_tile : !pairs
    %pong = pto.alloc_tile : !pairs
    %top = pto.alloc_tile : !top
    %top_values = pto.alloc_tile : !values
    %top_indices = pto.alloc_tile : !indices
    %left = pto.subview %ping[%c0, %c0] sizes [1, 1024] : !pairs -> !half
    %right = pto.subview %ping[%c0, %run512] sizes [1, 1024] : !pairs -> !half
    %top_words = pto.treshape %top : !top -> !words

    %index_gm = pto.partition_view %all_idx, offsets = [%c0, %c0], sizes = [%c1, %cols]
        : !ints -> !index_gm
    pto.tload ins(%index_gm : !index_gm) outs(%index : !index)

    scf.for %turn = %c0 to %turns step %c1 {
      %done = arith.muli %turn, %blocks : index
      %r = arith.addi %done, %block : index
      %row_gm = pto.partition_view %all_src, offsets = [%r, %c0], sizes = [%c1, %cols]
          : !floats -> !row_gm
      pto.tload ins(%row_gm : !row_gm) outs(%row : !row)

      // Runs of 32 pairs, then of 128 and of 512. The last merge keeps only the first k.
      pto.tsort32 ins(%row, %index : !row, !index) outs(%ping : !pairs)
      pto.tmrgsort ins(%ping, %run32 : !pairs, i32) outs(%pong : !pairs)
      pto.tmrgsort ins(%pong, %run128 : !pairs, i32) outs(%ping : !pairs)
      pto.tmrgsort ins(%left, %right no_tmp {exhausted = false} : !half, !half)
          outs(%top, %taken : !top, vector<4xi16>)

      // A pair's value is the first of its 2 columns, and its index the second of its 2 words.
      pto.tgather ins(%top, {maskPattern = #pto.mask_pattern<P0101>} : !top, "row")
          outs(%top_values : !values)
      pto.tgather ins(%top_words, {maskPattern = #pto.mask_pattern<P1010>} : !words, "row")
          outs(%top_indices : !indices)

      %values_gm = pto.partition_view %all_values, offsets = [%r, %c0], sizes = [%c1, %k]
          : !floats -> !values_gm
      %indices_gm = pto.partition_view %all_indices, offsets = [%r, %c0], sizes = [%c1, %k]
          : !ints -> !indices_gm
      pto.tstore ins(%top_values : !values) outs(%values_gm : !values_gm)
      pto.tstore ins(%top_indices : !indices) outs(%indices_gm : !indices_gm)
    }
    return
  }
}
