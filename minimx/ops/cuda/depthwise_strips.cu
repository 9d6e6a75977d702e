// Depthwise convolution of 16-bit floats with the channels last. A thread walks down a strip of
// columns, and keeps in registers the rows of y that its window still meets. So it loads and
// converts each row of x once, which leaves time for a large window, or for BatchNorm on the way.
//
// As with tiles, a NaN in x may reach more of its own channel's weight gradient than it strictly
// meets. A NaN in dy does not reach it through the rows of padding, which are skipped.

#include "depthwise.cuh"

// A thread takes PACK channels, 1 or 2, and COLUMNS of y.
// With RAGGED, the last strip may reach past the edge of y.
template <class Element, int KERNEL, int STRIDE, int PAD, int PACK, int COLUMNS, int RESIDENT_BLOCKS,
          bool RAGGED>
struct Strips {
  using T = Element;
  static constexpr int kernel = KERNEL, stride = STRIDE, pad = PAD, pack = PACK, columns = COLUMNS;
  static constexpr int resident_blocks = RESIDENT_BLOCKS, taps = KERNEL * KERNEL;
  static constexpr bool is_ragged = RAGGED;
  static constexpr int x_columns = (COLUMNS - 1) * STRIDE + KERNEL;
  static constexpr int live = (KERNEL + STRIDE - 1) / STRIDE;  // the rows of y that a step meets
};

// A word holds the elements of a pack, the first in its low half.
template <class T> __device__ float half_of(unsigned word, int index) {
  T half;
  half.bits = word >> 16 * index;
  return half;
}

#if __CUDA_ARCH__ >= 800
__device__ inline unsigned word_of(f16, float first, float second) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}
__device__ inline unsigned word_of(bf16, float first, float second) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}
__device__ inline unsigned clipped(f16, unsigned word, unsigned low, unsigned high) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(low));
  asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(word) : "r"(high));
  return word;
}
__device__ inline unsigned clipped(bf16, unsigned word, unsigned low, unsigned high) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(low));
  asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(word) : "r"(high));
  return word;
}
#else
template <class T> __device__ unsigned word_of(T, float first, float second) {
  return T(first).bits | unsigned(T(second).bits) << 16;
}
template <class T> __device__ unsigned clipped(T, unsigned word, unsigned low, unsigned high) {
  const auto half = [&](int index) {
    return smaller(larger(half_of<T>(word, index), half_of<T>(low, 0)), half_of<T>(high, 0));
  };
  return word_of(T(), half(0), half(1));
}
#endif

__device__ inline float silu(float x) {
  float decay, gate;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(x * -1.442695041f));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(gate) : "f"(1 + decay));
  return x * gate;
}

template <int PACK> struct Stored { using type = unsigned; };
template <> struct Stored<1> { using type = unsigned short; };

enum class Prologue { none, clip, silu };

struct Limits {
  float low, high;
};

// BatchNorm and an activation, each rounded as if it were stored.
template <class G, Prologue PROLOGUE> struct Normalizer {
  using T = typename G::T;
  float centre[G::pack], scale[G::pack], shift[G::pack];
  unsigned low, high;

  Normalizer() = default;
  __device__ Normalizer(const float* centres, const float* scales, const float* shifts,
                        Limits limits, int channel)
      : low(word_of(T(), limits.low, limits.low)), high(word_of(T(), limits.high, limits.high)) {
    if constexpr (PROLOGUE != Prologue::none) {
      #pragma unroll
      for (int c = 0; c < G::pack; ++c) {
        const int at = channel * G::pack + c;
        centre[c] = centres[at], scale[c] = scales[at], shift[c] = shifts[at];
      }
    }
  }

  __device__ unsigned operator()(unsigned word) const {
    float z[2] = {};
    #pragma unroll
    for (int c = 0; c < G::pack; ++c)
      z[c] = fmaf(half_of<T>(word, c) - centre[c], scale[c], shift[c]);
    word = word_of(T(), z[0], z[1]);
    if constexpr (PROLOGUE == Prologue::silu) {
      #pragma unroll
      for (int c = 0; c < G::pack; ++c) z[c] = silu(half_of<T>(word, c));
      return word_of(T(), z[0], z[1]);
    } else {
      return clipped(T(), word, low, high);
    }
  }
};

struct Range {
  int first, stop;
};

// WIDTH packs that move down an array, of which MARGIN at each end may be padding.
// So is whatever lies outside `rows`.
template <class G, class T, int WIDTH, int MARGIN> struct Cursor {
  using Word = typename Stored<G::pack>::type;
  static constexpr int width = WIDTH;
  T* address;
  int row, step;
  unsigned left, columns;  // unsigned, so that the padding before 0 is out of range too
  Range rows;

  __device__ Cursor(T* array, const Tile& tile, Extent extent, int row, int left, Range rows)
      : row(row), step(tile.channels * G::pack), left(left), columns(extent.columns), rows(rows) {
    const i64 place = i64(tile.sample * extent.rows + row) * extent.columns + left;
    address = array + place * step + tile.channel * G::pack;
  }

  __device__ bool is_inside(int j, int rows_back = 0) const {
    const bool has_row = unsigned(row - rows_back - rows.first) < unsigned(rows.stop - rows.first);
    const bool is_interior = !G::is_ragged && MARGIN <= j && j < WIDTH - MARGIN;
    return has_row & (is_interior || left + j < columns);
  }

  __device__ Word& operator[](int j) const { return *(Word*)(address + i64(step) * j); }
  __device__ void advance() { ++row, address += int(columns * step); }
};

template <class G> using XCursor = Cursor<G, const typename G::T, G::x_columns, G::pad>;
template <class G, class T> using YCursor = Cursor<G, T, G::columns, 0>;

// Reads rows in order, DEPTH of them ahead. More than a step ahead gains nothing: the compiler
// makes a loop wait for all its loads at once.
template <class G, class C, int DEPTH, Prologue PROLOGUE = Prologue::none> struct Reader {
  C cursor;
  unsigned words[DEPTH][C::width] = {};

  __device__ Reader(const C& start) : cursor(start) {
    #pragma unroll
    for (int slot = 0; slot < DEPTH; ++slot) fetch(slot);
  }

  __device__ void fetch(int slot) {
    #pragma unroll
    for (int j = 0; j < C::width; ++j) {
      if (PROLOGUE == Prologue::none) words[slot][j] = 0;  // otherwise `widen` masks it
      if (cursor.is_inside(j)) words[slot][j] = __ldg(&cursor[j]);
    }
    cursor.advance();
  }

  __device__ void widen(int slot, float (&row)[C::width][G::pack],
                        const Normalizer<G, PROLOGUE>& normalize = {}) const {
    #pragma unroll
    for (int j = 0; j < C::width; ++j) {
      unsigned word = words[slot][j];
      if (PROLOGUE != Prologue::none)  // the padding stays 0
        word = normalize(word) & -unsigned(cursor.is_inside(j, DEPTH));
      #pragma unroll
      for (int c = 0; c < G::pack; ++c) row[j][c] = half_of<typename G::T>(word, c);
    }
  }
};

// A thread's way down its band of y. Step t reads the last STRIDE rows of x that row t of y meets.
template <class G> struct Walk {
  using T = typename G::T;
  Range band, steps;
  Tile tile;
  Extents extents;

  __device__ Walk(const Tile& tile, const Extents& extents, bool skips_padding)
      : tile(tile), extents(extents) {
    const int height = (extents.y.rows + extents.tiles.rows - 1) / extents.tiles.rows;
    band = {tile.row * height, min((tile.row + 1) * height, extents.y.rows)};
    steps = {band.first - (G::live - 1), band.stop};
    if (skips_padding) {
      steps.first = max(steps.first, -((G::kernel - 1 - G::pad) / G::stride));
      const int count = (extents.x.rows - x_row(steps.first) + G::stride - 1) / G::stride;
      steps.stop = min(steps.stop, steps.first + count);
    }
  }

  // The first row that a step reads.
  __device__ static int x_row(int step) { return (step - 1) * G::stride + G::kernel - G::pad; }

  template <class U> __device__ YCursor<G, U> in_y(U* y, int row) const {
    return {y, tile, extents.y, row, tile.column * G::columns, band};
  }

  // For each step: before(), meet(r, q, c, tap, x) wherever an x meets y(t + r, q, c), after().
  template <Prologue PROLOGUE, class Before, class Meet, class After>
  __device__ void run(const T* x, const Normalizer<G, PROLOGUE>& normalizer, Before before,
                      Meet meet, After after) const {
    const Range rows = {0, min(x_row(band.stop), extents.x.rows)};
    const int top = x_row(steps.first);
    const int left = tile.column * G::columns * G::stride - G::pad;
    const XCursor<G> start(x, tile, extents.x, top, left, rows);
    Reader<G, XCursor<G>, G::stride, PROLOGUE> reader(start);
    #pragma unroll 1
    for (int t = steps.first; t < steps.stop; ++t) {
      before();
      #pragma unroll
      for (int s = 0; s < G::stride; ++s) {
        float row[G::x_columns][G::pack];
        reader.widen(s, row, normalizer);
        reader.fetch(s);
        #pragma unroll
        for (int r = 0; r < G::live; ++r) {
          const int i = G::kernel - (r + 1) * G::stride + s;
          #pragma unroll
          for (int k = 0; k < G::kernel * G::columns * G::pack; ++k) {
            const int j = k / G::pack / G::columns, q = k / G::pack % G::columns, c = k % G::pack;
            if (i >= 0) meet(r, q, c, i * G::kernel + j, row[q * G::stride + j][c]);
          }
        }
      }
      after();
    }
  }
};

// The rows of y, or of dy, that a step meets.
template <class G> struct LiveRows {
  float at[G::live][G::columns][G::pack];

  // Moves each row up by one, and fills the last with a number for each channel.
  __device__ void shift(const float (&filler)[G::pack]) {
    #pragma unroll
    for (int r = 0; r < G::live; ++r)
      #pragma unroll
      for (int k = 0; k < G::columns * G::pack; ++k) {
        const int q = k / G::pack, c = k % G::pack;
        at[r][q][c] = r + 1 < G::live ? at[r + 1][q][c] : filler[c];
      }
  }
};

// Neighbouring threads' filters are far apart, so the block fetches them through shared memory.
template <class G, bool FLIPPED, class T>
__device__ void load_filters(const T* filters, const Share& share, const Split& split,
                             float (&w)[G::pack][G::taps]) {
  constexpr int EACH = G::pack * G::taps, MOST_SLOTS = 32;
  __shared__ T staged[MOST_SLOTS * EACH];
  const int start = blockIdx.x * share.slots, count = min(share.slots, split.channels - start);
  #pragma unroll 8
  for (int at = share.lane * share.slots + share.slot; at < count * EACH;
       at += share.lanes * share.slots)
    staged[at] = filters[start * EACH + at];
  __syncthreads();
  #pragma unroll
  for (int k = 0; k < EACH; ++k)
    w[k / G::taps][FLIPPED ? G::taps - 1 - k % G::taps : k % G::taps] =
        staged[min(share.slot, count - 1) * EACH + k];
}

// y from x, or at stride 1 with FLIPPED filters dx from dy. With SUMS, `partials` gets the sums of
// the rounded y and of its squares, as (rows of the grid, channels, 2).
template <class G, Prologue PROLOGUE, bool FLIPPED, bool BIAS, bool SUMS, class T = typename G::T>
__global__ void __launch_bounds__(MOST_THREADS, G::resident_blocks)
filter_strips(const T* x, const T* filters, const T* biases, const float* centres,
              const float* scales, const float* shifts, T* y, float* partials, Split split,
              Extents extents, Limits limits) {
  const Share share(split, true);
  float w[G::pack][G::taps], sums[G::pack * 2] = {};
  load_filters<G, FLIPPED>(filters, share, split, w);
  if (share.first < share.stop) {
    float bias[G::pack], times_padding = 0;  // NaN if a weight is not finite, which must show
    #pragma unroll
    for (int c = 0; c < G::pack; ++c) {
      bias[c] = BIAS ? float(biases[share.channel * G::pack + c]) : 0;
      #pragma unroll
      for (int tap = 0; tap < G::taps; ++tap) times_padding += w[c][tap] * 0;
    }
    const Walk<G> walk({unsigned(share.first), share, split, extents.tiles}, extents,
                       FLIPPED || times_padding == 0);
    LiveRows<G> totals = {};
    #pragma unroll
    for (int r = 0; r < G::live; ++r) totals.shift(bias);
    auto target = walk.in_y(y, walk.steps.first);
    const auto finish_row = [&] {
      #pragma unroll
      for (int q = 0; q < G::columns; ++q) {
        const unsigned word = word_of(T(), totals.at[0][q][0], totals.at[0][q][G::pack - 1]);
        if (!target.is_inside(q)) continue;
        target[q] = word;
        #pragma unroll
        for (int c = 0; c < G::pack; ++c) {
          const float rounded = half_of<T>(word, c);
          sums[2 * c] += rounded, sums[2 * c + 1] += rounded * rounded;
        }
      }
      target.advance();
      totals.shift(bias);
    };
    const auto meet = [&](int r, int q, int c, int tap, float value) {
      totals.at[r][q][c] += w[c][tap] * value;
    };
    const Normalizer<G, PROLOGUE> normalizer(centres, scales, shifts, limits, share.channel);
    walk.run(x, normalizer, [] {}, meet, finish_row);
    #pragma unroll 1
    while (target.row < walk.band.stop) finish_row();  // these meet only padding from here on
  }
  if constexpr (SUMS) sum_lanes(sums, share, split, partials);
}

// Adds up the `partials` of filter_strips. An item is one of their rows.
template <class W>
__global__ void finish_sums(const Vector<W, 2>* partials, W* sums, W* squares, Split split) {
  const Share share(split, true);
  W sum[1] = {}, square[1] = {};
  #pragma unroll 16
  for (int item = share.first; item < share.stop; item += share.lanes) {
    const auto pair = partials[i64(item) * split.channels + share.channel];
    sum[0] += pair.at[0], square[0] += pair.at[1];
  }
  sum_lanes(sum, share, split, sums);
  __syncthreads();
  sum_lanes(square, share, split, squares);
}

template <class G, Prologue PROLOGUE, class T = typename G::T>
__global__ void __launch_bounds__(MOST_THREADS, G::resident_blocks)
correlate_strips(const T* x, const T* dy, const float* centres, const float* scales,
                 const float* shifts, float* partials, Split split, Extents extents,
                 Limits limits) {
  const Share share(split, true);
  float dw[G::pack * G::taps] = {};
  if (share.first < share.stop) {
    const Walk<G> walk({unsigned(share.first), share, split, extents.tiles}, extents, true);
    Reader<G, YCursor<G, const T>, G::live - 1> first_rows(walk.in_y(dy, walk.steps.first));
    Reader<G, YCursor<G, const T>, 1> later_rows(first_rows.cursor);
    LiveRows<G> met = {};
    #pragma unroll
    for (int r = 0; r < G::live - 1; ++r) first_rows.widen(r, met.at[r]);
    const Normalizer<G, PROLOGUE> normalizer(centres, scales, shifts, limits, share.channel);
    const auto meet = [&](int r, int q, int c, int tap, float value) {
      dw[c * G::taps + tap] += met.at[r][q][c] * value;
    };
    const auto next_row = [&] {
      later_rows.widen(0, met.at[G::live - 1]);
      later_rows.fetch(0);
    };
    walk.run(x, normalizer, next_row, meet, [&] { met.shift({}); });
  }
  sum_lanes(dw, share, split, partials);
}
