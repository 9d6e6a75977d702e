// The kernels of a Fused node. Its elements are seen as (lead axes, rows, columns), and any sums
// run down the rows. A thread keeps to one pack of columns, so it loads just once what is the same
// in every row, such as a channel's scale. The generated text before this file defines
//   LEADS, ARRAYS, SUMS, WIDTH, DEPTH (rows in flight) and Total, the type of the sums;
//   Operands, the kernel's pointers and numbers;
//   Steady and Row, with a `load` each; `compute`, for one row; and `finish`, for one column's sums.

struct Layout {
  i64 rows, columns;  // the columns are counted in packs
  i64 tile, lanes;    // a block takes `tile` columns, and `lanes` rows at a time
  i64 tiles, splits;  // the blocks across and down
  i64 folds;          // how many successive leads go into one sum
  i64 results, sizes[LEADS], offsets[ARRAYS], strides[LEADS + 2][ARRAYS];
};

// Both are templates, so that only the one that is asked for is compiled.
template <class Total> __global__ void __launch_bounds__(256, 2)
fused(const Operands operands, Total* __restrict__ partials, const Layout layout) {
  const unsigned tile = layout.tile, lanes = layout.lanes, tiles = layout.tiles;
  const unsigned splits = layout.splits, split = blockIdx.x / tiles % splits;
  const unsigned lead = blockIdx.x / tiles / splits, lane = threadIdx.x / tile;
  const i64 first_column = i64(blockIdx.x % tiles) * tile, column = first_column + threadIdx.x % tile;
  Total totals[SUMS + !SUMS][WIDTH] = {};
  if (lane < lanes && column < layout.columns) {
    i64 start[ARRAYS];
    #pragma unroll
    for (int a = 0; a < ARRAYS; ++a)
      start[a] = layout.offsets[a] + column * layout.strides[LEADS + 1][a];
    unsigned rest = lead;
    #pragma unroll
    for (int axis = LEADS - 1; axis >= 0; --axis) {
      const unsigned size = layout.sizes[axis], position = axis ? rest % size : rest;
      rest /= size;
      #pragma unroll
      for (int a = 0; a < ARRAYS; ++a) start[a] += position * layout.strides[axis][a];
    }
    Steady steady;
    steady.load(operands, start);
    const int rows = layout.rows, chunk = lanes * DEPTH, chunks = (rows + chunk - 1) / chunk;
    for (int n = split; n < chunks; n += splits) {
      // Sums start at the end, which the kernel before has left in the cache, and leave the
      // beginning there for the kernel after.
      const int top = (SUMS ? chunks - 1 - n : n) * chunk + lane;
      Row loaded[DEPTH];
      #pragma unroll
      for (int d = 0; d < DEPTH; ++d)
        if (const int row = top + d * lanes; row < rows)
          loaded[d].load(operands, start, layout.strides[LEADS], row);
      #pragma unroll
      for (int d = 0; d < DEPTH; ++d)
        if (const int row = top + d * lanes; row < rows)
          compute(operands, steady, loaded[d], start, layout.strides[LEADS], row, totals);
    }
  }
  if constexpr (SUMS > 0) {
    __shared__ Total shared[256 * WIDTH];
    Total sums[SUMS + !SUMS];
    const bool has_result = threadIdx.x < tile * WIDTH;
    #pragma unroll
    for (int s = 0; s < SUMS; ++s) {
      if (s) __syncthreads();
      #pragma unroll
      for (int k = 0; k < WIDTH; ++k) shared[threadIdx.x * WIDTH + k] = totals[s][k];
      __syncthreads();
      sums[s] = 0;
      if (has_result)
        for (unsigned other = 0; other < lanes; ++other)
          sums[s] += shared[other * tile * WIDTH + threadIdx.x];
    }
    const unsigned folds = layout.folds, parts = folds * splits, part = lead % folds * splits + split;
    const i64 own = first_column * WIDTH + threadIdx.x;
    const i64 result = lead / folds * layout.columns * WIDTH + own;
    if (!has_result || own >= layout.columns * WIDTH) return;
    if (parts == 1) return finish(operands, result, sums);
    #pragma unroll
    for (int s = 0; s < SUMS; ++s)
      partials[(i64(s) * parts + part) * layout.results + result] = sums[s];
  }
}

// Adds up the blocks' sums in a fixed order: 8 results to a block, and 32 threads to each.
template <class Total>
__global__ void fused_finish(const Operands operands, const Total* __restrict__ partials,
                             i64 results, int parts) {
  __shared__ Total shared[SUMS + !SUMS][256];
  const i64 result = i64(blockIdx.x) * 8 + threadIdx.x % 8;
  Total sums[SUMS + !SUMS] = {};
  if (result < results) {
    #pragma unroll 8
    for (int part = threadIdx.x / 8; part < parts; part += 32)
      for (int s = 0; s < SUMS; ++s) sums[s] += partials[(i64(s) * parts + part) * results + result];
  }
  for (int s = 0; s < SUMS; ++s) shared[s][threadIdx.x] = sums[s];
  __syncthreads();
  if (threadIdx.x >= 8 || result >= results) return;
  for (int other = 1; other < 32; ++other)
    for (int s = 0; s < SUMS; ++s) sums[s] += shared[s][other * 8 + threadIdx.x];
  finish(operands, result, sums);
}
