// Depthwise convolution with a small square window. A thread loads all that a tile needs into
// registers at once, so many loads are in flight; what neighbouring tiles share comes from the
// cache. Every loop over a tile is unrolled, and every index into one is a constant.
//
// All that lies past an edge is read as 0, in dy too. So a NaN in w, or in x at an edge, may reach
// more of its own channel's gradient than it strictly meets. Testing each product delays the loads.

#include "depthwise.cuh"

// The window is KERNEL by KERNEL. A tile is ROWS by COLUMNS of y, and STRIDE times that of x.
// One instruction moves PACK elements of x: channels if those are last, or else columns.
template <class Element, int KERNEL, int STRIDE, int PAD, bool CHANNEL_LAST, int PACK, int ROWS,
          int COLUMNS>
struct Tiling {
  using T = Element;
  using W = Wide<T>;
  static constexpr bool channel_last = CHANNEL_LAST;
  static constexpr int kernel = KERNEL, stride = STRIDE, pad = PAD, rows = ROWS, columns = COLUMNS;
  static constexpr int depth = CHANNEL_LAST ? PACK : 1;  // the channels that a thread takes
  static constexpr int x_run = CHANNEL_LAST ? 1 : PACK;  // the columns in a pack of x
  static constexpr int y_run = CHANNEL_LAST ? 1 : COLUMNS;
  static constexpr int taps = KERNEL * KERNEL;
  // Four blocks to a multiprocessor leave a thread 128 registers, which only 3x3 can do with.
  static constexpr int least_blocks = CHANNEL_LAST && KERNEL == 3 ? 4 : 1;
};

// N elements, widened; or zeros, if they are not inside the array.
template <int N, class T> __device__ void load_wide(const T* address, bool is_inside, Wide<T>* to) {
  if constexpr (sizeof(T) == 2 && N > 1) {  // from whole words, a half takes one instruction
    Vector<unsigned, N / 2> words = {};
    if (is_inside) words = *reinterpret_cast<const decltype(words)*>(address);
    #pragma unroll
    for (int k = 0; k < N; ++k) {
      T half;
      half.bits = words.at[k / 2] >> k % 2 * 16;
      to[k] = half;
    }
  } else {
    Vector<T, N> pack = {};
    if (is_inside) pack = *reinterpret_cast<const decltype(pack)*>(address);
    #pragma unroll
    for (int k = 0; k < N; ++k) to[k] = pack.at[k];
  }
}

// A tile of x or y in registers, ROWS by COLUMNS, with a margin BEFORE and AFTER it on both axes.
template <class G, int ROWS, int COLUMNS, int RUN, int BEFORE = 0, int AFTER = 0> struct Patch {
  using T = typename G::T;
  using W = typename G::W;
  W values[BEFORE + ROWS + AFTER][(BEFORE + COLUMNS + AFTER) * G::depth] = {};
  Extent extent;
  unsigned top, left, step, corner;  // unsigned, so that the margin before 0 is out of range too

  __device__ Patch(const Tile& tile, Extent extent)
      : extent(extent), top(tile.row * ROWS), left(tile.column * COLUMNS),
        step(G::channel_last ? tile.channels * G::depth : 1) {
    const int plane = G::channel_last ? tile.sample : tile.sample * tile.channels + tile.channel;
    corner = ((plane * extent.rows + top) * extent.columns + left) * step;
    if (G::channel_last) corner += tile.channel * G::depth;
  }

  __device__ W& operator()(int i, int j, int c) {
    return values[BEFORE + i][(BEFORE + j) * G::depth + c];
  }

  __device__ bool is_inside(int i, int j) const {
    return top + i < extent.rows && left + j < extent.columns;
  }

  template <class U> __device__ U* address(U* array, int i, int j) const {
    const unsigned row = corner + i * extent.columns * step;
    return G::channel_last ? array + (row + j * step) : array + row + j;
  }

  __device__ void load(const T* array) {
    #pragma unroll
    for (int i = -BEFORE; i < ROWS + AFTER; ++i)
      #pragma unroll
      for (int j = -BEFORE; j < COLUMNS + AFTER; ++j) {
        const T* from = address(array, i, j);
        W* to = &(*this)(i, j, 0);
        if (j < 0 || j >= COLUMNS) load_wide<G::depth>(from, is_inside(i, j), to);
        else if (j % RUN == 0) load_wide<RUN * G::depth>(from, is_inside(i, j), to);
      }
  }

  __device__ void store(T* array) {
    #pragma unroll
    for (int i = 0; i < ROWS; ++i)
      #pragma unroll
      for (int j = 0; j < COLUMNS; j += RUN) {
        Vector<T, RUN * G::depth> pack;
        #pragma unroll
        for (int k = 0; k < RUN * G::depth; ++k)
          pack.at[k] = T((*this)(i, j + k / G::depth, k % G::depth));
        if (is_inside(i, j)) *reinterpret_cast<decltype(pack)*>(address(array, i, j)) = pack;
      }
  }
};

template <class G, int BEFORE = 0, int AFTER = 0>
using XPatch = Patch<G, G::rows * G::stride, G::columns * G::stride, G::x_run, BEFORE, AFTER>;
template <class G, int BEFORE = 0, int AFTER = 0>
using YPatch = Patch<G, G::rows, G::columns, G::y_run, BEFORE, AFTER>;

// All of x that a tile of y meets, and all of y that meets a tile of x.
template <class G> using XAround = XPatch<G, G::pad, G::kernel - G::stride - G::pad>;
template <class G>
using YAround =
    YPatch<G, (G::kernel - 1 - G::pad) / G::stride, (G::pad + G::stride - 1) / G::stride>;

// Calls meet(r, q, i, j, c, k) wherever y(r, q, c) meets x(i, j, c) through a thread's weight k,
// for a tile of y and MARGIN places around it.
template <class G, int MARGIN = 0, class F> __device__ void for_each_product(F meet) {
  #pragma unroll
  for (int r = -MARGIN; r < G::rows + MARGIN; ++r)
    #pragma unroll
    for (int q = -MARGIN; q < G::columns + MARGIN; ++q)
      #pragma unroll
      for (int k = 0; k < G::depth * G::taps; ++k) {
        const int i = r * G::stride - G::pad + k % G::taps / G::kernel;
        const int j = q * G::stride - G::pad + k % G::kernel;
        meet(r, q, i, j, k / G::taps, k);
      }
}

// y from x, or with TRANSPOSED dx from dy.
template <class G, bool TRANSPOSED, class T = typename G::T>
__global__ void __launch_bounds__(MOST_THREADS, G::least_blocks)
filter_tiles(const T* __restrict__ source, const T* __restrict__ filters, T* __restrict__ target,
             Split split, Extents extents) {
  const Share share(split, G::channel_last);
  if (share.first >= share.stop) return;
  Wide<T> w[G::depth * G::taps];
  filters += share.channel * G::depth * G::taps;
  #pragma unroll
  for (int k = 0; k < G::depth * G::taps; k += G::depth)
    load_wide<G::depth>(filters + k, true, w + k);
  for (unsigned item = share.first; item < share.stop; item += share.lanes) {
    const Tile tile(item, share, split, extents.tiles);
    if constexpr (TRANSPOSED) {
      YAround<G> dy(tile, extents.y);
      XPatch<G> dx(tile, extents.x);
      dy.load(source);
      for_each_product<G, G::kernel - 1>([&](int r, int q, int i, int j, int c, int k) {
        if (0 <= i && i < G::rows * G::stride && 0 <= j && j < G::columns * G::stride)
          dx(i, j, c) += w[k] * dy(r, q, c);
      });
      dx.store(target);
    } else {
      XAround<G> x(tile, extents.x);
      YPatch<G> y(tile, extents.y);
      x.load(source);
      for_each_product<G>([&](int r, int q, int i, int j, int c, int k) {
        y(r, q, c) += w[k] * x(i, j, c);
      });
      y.store(target);
    }
  }
}

template <class G, class T = typename G::T>
__global__ void __launch_bounds__(MOST_THREADS, G::least_blocks)
correlate_tiles(const T* __restrict__ inputs, const T* __restrict__ gradients,
                Wide<T>* __restrict__ partials, Split split, Extents extents) {
  const Share share(split, G::channel_last);
  Wide<T> dw[G::depth * G::taps] = {};
  for (unsigned item = share.first; item < share.stop; item += share.lanes) {
    const Tile tile(item, share, split, extents.tiles);
    XAround<G> x(tile, extents.x);
    YPatch<G> dy(tile, extents.y);
    dy.load(gradients);
    x.load(inputs);
    for_each_product<G>([&](int r, int q, int i, int j, int c, int k) {
      dw[k] += dy(r, q, c) * x(i, j, c);
    });
  }
  sum_lanes(dw, share, split, partials);
}
