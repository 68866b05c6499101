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
// Manual mode. Rows take turns in two slots, so that the next load and the last stores overlap
// this row's sort. Each slot has four flags, whose id is the slot's number:
//
//   MTE2 -> V   the row has arrived        V -> MTE2   the row has been read
//   V -> MTE3   the results are ready      MTE3 -> V   the results have been stored

!row = !pto.tile_buf<vec, 1x1024xf32>
!index = !pto.tile_buf<vec, 1x1024xui32>
!pairs = !pto.tile_buf<vec, 1x2048xf32>
!half = !pto.tile_buf<vec, 1x1024xf32>
!top = !pto.tile_buf<vec, 1x2000xf32>
!words = !pto.tile_buf<vec, 1x2000xui32>
!values = !pto.tile_buf<vec, 1x1000xf32>
!indices = !pto.tile_buf<vec, 1x1000xui32>
!row_x2 = !pto.multi_tile_buf<vec, 1x1024xf32, count=2>
!values_x2 = !pto.multi_tile_buf<vec, 1x1000xf32, count=2>
!indices_x2 = !pto.multi_tile_buf<vec, 1x1000xui32, count=2>

!floats = !pto.tensor_view<?x?xf32>
!ints = !pto.tensor_view<?x?xui32>
!row_gm = !pto.partition_tensor_view<1x1024xf32>
!index_gm = !pto.partition_tensor_view<1x1024xui32>
!values_gm = !pto.partition_tensor_view<1x1000xf32>
!indices_gm = !pto.partition_tensor_view<1x1000xui32>

module attributes {pto.target_arch = "a3"} {
  func.func @topk_manual_f32(%src: !pto.ptr<f32>, %idx: !pto.ptr<ui32>, %values: !pto.ptr<f32>,
      %indices: !pto.ptr<ui32>, %rows: index)
      attributes {pto.entry, pto.kernel_kind = #pto.kernel_kind<vector>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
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

    // The map of UB. It ends at 52864.
    %at_index = arith.constant 0 : i64
    %at_row = arith.constant 4096 : i64
    %at_ping = arith.constant 12288 : i64
    %at_pong = arith.constant 20480 : i64
    %at_tmp = arith.constant 28672 : i64
    %at_values = arith.constant 36864 : i64
    %at_indices = arith.constant 44864 : i64
    %index = pto.alloc_tile addr = %at_index : !index
    %row_slots = pto.alloc_multi_tile addr = %at_row : !row_x2
    %ping = pto.alloc_tile addr = %at_ping : !pairs
    %pong = pto.alloc_tile addr = %at_pong : !pairs
    %top = pto.alloc_tile addr = %at_pong : !top
    %tmp = pto.alloc_tile addr = %at_tmp : !pairs
    %value_slots = pto.alloc_multi_tile addr = %at_values : !values_x2
    %index_slots = pto.alloc_multi_tile addr = %at_indices : !indices_x2
    %left = pto.subview %ping[%c0, %c0] sizes [1, 1024] : !pairs -> !half
    %right = pto.subview %ping[%c0, %run512] sizes [1, 1024] : !pairs -> !half
    %top_words = pto.treshape %top : !top -> !words

    // The first row's flag covers this load too: a flag waits for all earlier work on its pipe.
    %index_gm = pto.partition_view %all_idx, offsets = [%c0, %c0], sizes = [%c1, %cols]
        : !ints -> !index_gm
    pto.tload ins(%index_gm : !index_gm) outs(%index : !index)

    // Both slots start free.
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]

    scf.for %turn = %c0 to %turns step %c1 {
      %done = arith.muli %turn, %blocks : index
      %r = arith.addi %done, %block : index
      %slot = arith.remui %turn, %c2 : index
      %row = pto.multi_tile_get %row_slots[%slot] : !row_x2 -> !row
      %top_values = pto.multi_tile_get %value_slots[%slot] : !values_x2 -> !values
      %top_indices = pto.multi_tile_get %index_slots[%slot] : !indices_x2 -> !indices

      %row_gm = pto.partition_view %all_src, offsets = [%r, %c0], sizes = [%c1, %cols]
          : !floats -> !row_gm
      pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %slot]
      pto.tload ins(%row_gm : !row_gm) outs(%row : !row)
      pto.set_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %slot]

      // Runs of 32 pairs, then of 128 and of 512. The last merge keeps only the first k.
      pto.wait_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %slot]
      pto.tsort32 ins(%row, %index : !row, !index) outs(%ping : !pairs)
      pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %slot]
      pto.barrier <PIPE_V>
      pto.tmrgsort ins(%ping, %run32 : !pairs, i32) outs(%pong : !pairs)
      pto.barrier <PIPE_V>
      pto.tmrgsort ins(%pong, %run128 : !pairs, i32) outs(%ping : !pairs)
      pto.barrier <PIPE_V>
      pto.tmrgsort ins(%left, %right, %tmp {exhausted = false} : !half, !half, !pairs)
          outs(%top, %taken : !top, vector<4xi16>)
      pto.barrier <PIPE_V>

      // A pair's value is the first of its 2 columns, and its index the second of its 2 words.
      pto.wait_flag_dyn[<PIPE_MTE3>, <PIPE_V>, %slot]
      pto.tgather ins(%top, {maskPattern = #pto.mask_pattern<P0101>} : !top, "row")
          outs(%top_values : !values)
      pto.tgather ins(%top_words, {maskPattern = #pto.mask_pattern<P1010>} : !words, "row")
          outs(%top_indices : !indices)
      pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE3>, %slot]

      %values_gm = pto.partition_view %all_values, offsets = [%r, %c0], sizes = [%c1, %k]
          : !floats -> !values_gm
      %indices_gm = pto.partition_view %all_indices, offsets = [%r, %c0], sizes = [%c1, %k]
          : !ints -> !indices_gm
      pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE3>, %slot]
      pto.tstore ins(%top_values : !values) outs(%values_gm : !values_gm)
      pto.tstore ins(%top_indices : !indices) outs(%indices_gm : !indices_gm)
      pto.set_flag_dyn[<PIPE_MTE3>, <PIPE_V>, %slot]
    }

    // No flag may be left up, and the last stores must have landed.
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
    pto.barrier <PIPE_ALL>
    return
  }
}
