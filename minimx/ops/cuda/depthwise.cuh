// How a block shares out the work of some channels, and sums it for the weight gradient.

constexpr int MOST_THREADS = 128;

// Each channel has `items` pieces of work, and each row of the grid takes `span` of them.
// With the channels last, a pack of them may count as one.
struct Split {
  int channels, items, span;
};

// A thread keeps to one channel, and takes turns at its items with the block's other lanes.
// Whichever of the two moves along memory is threadIdx.x.
struct Share {
  int lanes, lane, slots, slot, channel, first, stop;

  __device__ Share(const Split& split, bool channel_last) {
    lanes = channel_last ? blockDim.y : blockDim.x;
    lane = channel_last ? threadIdx.y : threadIdx.x;
    slots = channel_last ? blockDim.x : blockDim.y;
    slot = channel_last ? threadIdx.x : threadIdx.y;
    channel = blockIdx.x * slots + slot;
    const int start = blockIdx.y * split.span;
    first = start + lane;
    stop = channel < split.channels ? start + min(split.span, split.items - start) : 0;
  }
};

struct Extent {
  int rows, columns;
};

struct Extents {
  Extent x, y, tiles;
};

// An item is a tile of one sample.
struct Tile {
  int sample, channel, channels, row, column;

  __device__ Tile(unsigned item, const Share& share, const Split& split, Extent tiles)
      : sample(item / tiles.columns / tiles.rows), channel(share.channel), channels(split.channels),
        row(item / tiles.columns % tiles.rows), column(item % tiles.columns) {}
};

// Adds up the lanes' totals, in a fixed order so that the sums repeat bit for bit.
// `partials` is (rows of the grid, channels, N), with `step` elements between neighbours.
template <class W, int N>
__device__ void sum_lanes(const W (&totals)[N], const Share& share, const Split& split,
                          W* partials, int step = 1) {
  __shared__ W staged[MOST_THREADS * N];
  const int width = share.slots * N, start = blockIdx.x * width;
  #pragma unroll
  for (int k = 0; k < N; ++k) staged[share.lane * width + share.slot * N + k] = totals[k];
  __syncthreads();
  partials += (i64(blockIdx.y) * split.channels * N + start) * step;
  const int count = min(width, split.channels * N - start), threads = blockDim.x * blockDim.y;
  for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < count; at += threads) {
    W sum = 0;
    for (int lane = 0; lane < share.lanes; ++lane) sum += staged[lane * width + at];
    partials[at * step] = sum;
  }
}
