// What the text of codegen/cuda.py builds on. That defines Index, BOUNDS and the constants.

#define EACH(dim, count) _Pragma("unroll") for (int dim = 0; dim < count; ++dim)
constexpr int k = 0;  // outside a loop over a vector, its first element is meant

// The scalar core's operations that C++ lacks.

template <class T> __device__ T truncated_remainder(T a, T b) {
  if constexpr (is_integer<T>) return a % b;
  else return fmod(a, b);
}

template <class T> __device__ T power(T a, T b) {
  if constexpr (is_integer<T>) {
    if (b < 0) return a == 1 || a == -1 ? (b % 2 ? a : T(1)) : T(0);
    u64 result = 1;
    for (u64 base = a, rest = b; rest; base *= base, rest >>= 1) result *= rest & 1 ? base : 1;
    return T(result);
  } else return pow(a, b);
}

template <class T> __device__ T times_normcdf(T factor, T x) {
  return erfc(x * T(-0.7071067811865476)) * T(0.5) * factor;
}

__device__ inline float rough_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ inline float rough_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ inline bool is_within(int index, int size) { return unsigned(index) < unsigned(size); }
__device__ inline bool is_within(i64 index, i64 size) { return u64(index) < u64(size); }

// N elements of two bits.
template <int N> struct Packed {
  Vector<unsigned char, (N + 3) / 4> bytes;

  __device__ static Packed& in(u64 array, i64 index) { return *(Packed*)(array + (index >> 2)); }
  __device__ unsigned char operator[](int k) const { return bytes[k / 4] >> k % 4 * 2 & 3; }
  __device__ void put(int k, unsigned char value) { bytes.at[k / 4] |= value << k % 4 * 2; }
};

__device__ inline unsigned char unpack(const unsigned char* array, Index index) {
  return array[index >> 2] >> (index & 3) * 2 & 3;
}

// A GPU has no instruction that divides integers, so it multiplies and shifts.
struct Divisor {
  Index size, multiplier, shift;

  __device__ Index quotient(Index n) const {
    if constexpr (sizeof(Index) == 8) return n / size;
    else return (__umulhi(n, multiplier) + unsigned(n)) >> shift;
  }
  __device__ Index residue(Index n) const { return n - quotient(n) * size; }
  // Returns n % size, and leaves n / size in n.
  __device__ Index peel(Index& n) const {
    const Index digit = residue(n);
    n = quotient(n);
    return digit;
  }
};

// The names are those of codegen/tiling.py. Rows and columns are counted in vectors.
struct Grid {
  Divisor tile, lanes, tiles, splits, folds;
  Index leads, rows, columns, slots, chunks, results;
};

struct Arguments {
  u64 words[WORDS];
  Grid grid;
  Index sizes[SIZES];
};

__device__ inline Divisor divisor(const Arguments& a, int at) {
  return {a.sizes[at], a.sizes[at + 1], a.sizes[at + 2]};
}

// These kernels may start before the one that they follow has ended, and let the next do so too.
__device__ inline void await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// A thread beyond an edge works on the last element, so that only stores and sums need a test.
struct Thread {
  const Grid& grid;
  Index first_column, lane, split, lead;
  bool is_active;

  __device__ Thread(const Grid& grid, unsigned block) : grid(grid) {
    Index slot = threadIdx.x, strip = block;
    first_column = grid.tile.peel(slot);
    lane = grid.lanes.peel(slot);
    first_column += grid.tiles.peel(strip) * grid.tile.size;
    split = grid.splits.peel(strip);
    lead = strip * grid.slots + slot;
    is_active = slot < grid.slots && lead < grid.leads;
    lead = min(lead, grid.leads - 1);
  }

  __device__ Index splits() const { return grid.splits.size; }
  __device__ Index nth_column(int p) const { return first_column + p * grid.tile.size; }
  __device__ Index column(int p) const { return min(nth_column(p), grid.columns - 1); }
  __device__ bool has_column(int p) const { return nth_column(p) < grid.columns; }
  __device__ bool is_first_column() const { return first_column == 0; }
  __device__ Index nth_row(Index n, int d) const { return (n * DEPTH + d) * grid.lanes.size + lane; }
  __device__ Index row(Index n, int d) const { return min(nth_row(n, d), grid.rows - 1); }
  __device__ bool has_row(Index n, int d) const { return is_active && nth_row(n, d) < grid.rows; }

  __device__ bool has_total() const { return is_active && lane == 0; }
  __device__ Index result(int p, int k, int width) const {
    return (grid.folds.quotient(lead) * grid.columns + nth_column(p)) * width + k;
  }
  template <class T> __device__ void leave(char* partials, int total, Index result, T part) const;
};

// Every thread of a row gets the whole row's result, in a fixed order.
template <class Op, class T> __device__ void across_row(const Thread& t, T (&values)[DEPTH]) {
  const int tile = t.grid.tile.size;
  #pragma unroll
  for (int distance = 16; distance; distance /= 2)
    if (distance < tile)
      EACH(d, DEPTH) values[d] = Op::of(values[d], __shfl_xor_sync(~0u, values[d], distance));
  if (tile <= 32) return;
  __shared__ T of_warps[MOST_THREADS / 32][DEPTH];
  const int first = (threadIdx.x - t.first_column) / 32;
  __syncthreads();
  if (threadIdx.x % 32 == 0) EACH(d, DEPTH) of_warps[threadIdx.x / 32][d] = values[d];
  __syncthreads();
  EACH(d, DEPTH) values[d] = of_warps[first][d];
  #pragma unroll 1
  for (int warp = 1; warp < tile / 32; ++warp)
    EACH(d, DEPTH) values[d] = Op::of(values[d], of_warps[first + warp][d]);
}

template <class Op, class T> struct Totals {
  T at[VECTORS][WIDTH];

  __device__ explicit Totals(T start) { EACH(p, VECTORS) EACH(k, WIDTH) at[p][k] = start; }
  __device__ void add(int p, int k, T term) { at[p][k] = Op::of(at[p][k], term); }

  // Lane 0 gets the totals of all lanes. With N = 1, those of a vector's elements too.
  template <int N> __device__ void gather(const Thread& t) {
    if constexpr (N < WIDTH) EACH(k, WIDTH - 1) add(0, 0, at[0][k + 1]);
    if constexpr (MOST_THREADS == 256) {  // a larger block has one lane
      __shared__ T shared[N][MOST_THREADS];
      EACH(p, VECTORS) {
        __syncthreads();
        #pragma unroll 1
        for (int left = t.grid.lanes.size; left > 1; left = (left + 1) / 2) {
          const int half = (left + 1) / 2;  // each round has places of its own
          if (t.lane >= half && t.lane < left) EACH(k, N) shared[k][threadIdx.x] = at[p][k];
          __syncthreads();
          if (t.is_active && t.lane + half < left)
            EACH(k, N) add(p, k, shared[k][threadIdx.x + half * t.grid.tile.size]);
        }
      }
    }
  }
};

// Where blocks share a total, their parts lie in the workspace as (totals, parts, results).
template <class T> __device__ T* parts_of(const Grid& grid, const char* partials, int total) {
  return (T*)(partials + i64(8) * total * grid.folds.size * grid.splits.size * grid.results);
}

template <class T>
__device__ void Thread::leave(char* partials, int total, Index result, T part) const {
  const i64 own = grid.folds.residue(lead) * splits() + split;
  parts_of<T>(grid, partials, total)[own * grid.results + result] = part;
}

constexpr int ABREAST = 8;  // the results that a block of 256 threads finishes
constexpr int AT_ONCE = 10;  // loads in flight, so that one round takes the parts of a full wave

__device__ inline Index own_result() { return Index(blockIdx.x) * ABREAST + threadIdx.x % ABREAST; }

// A thread's share of a result's parts.
template <class Op, class T>
__device__ T own_parts(const Grid& grid, const char* partials, int total, T sum) {
  const T* parts = parts_of<T>(grid, partials, total) + min(own_result(), grid.results - 1);
  const Index count = grid.folds.size * grid.splits.size, step = 256 / ABREAST;
  const T none = sum;
  for (Index first = threadIdx.x / ABREAST; first < count; first += AT_ONCE * step) {
    T loaded[AT_ONCE];
    EACH(n, AT_ONCE) {
      const i64 part = first + n * step;
      loaded[n] = part < count ? parts[part * grid.results] : none;
    }
    EACH(n, AT_ONCE) sum = Op::of(sum, loaded[n]);
  }
  return sum;
}

// Only the first ABREAST threads get their result. The order is fixed, so sums repeat bit for bit.
template <class Op, int TOTAL, class T> __device__ T across_block(T sum) {
  __shared__ T shared[256];  // one for each TOTAL
  for (int distance = ABREAST; distance < 32; distance *= 2)
    sum = Op::of(sum, __shfl_xor_sync(~0u, sum, distance));
  shared[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x < ABREAST) EACH(warp, 7) sum = Op::of(sum, shared[32 * warp + 32 + threadIdx.x]);
  return sum;
}

__device__ __forceinline__ void body(const Arguments& a, unsigned block, char* partials);

// The entry points are templates, so that only the one that is asked for is compiled.
template <int> __global__ void BOUNDS loop(const __grid_constant__ Arguments a, char* partials) {
  body(a, blockIdx.x, partials);
}

// Many loops that differ only in their arguments, each with blocks of its own.
template <int CAPACITY> struct Batch {
  i64 first_blocks[CAPACITY];  // ascending; those of unused places are beyond the grid
  Arguments at[CAPACITY];
};

template <int CAPACITY>
__global__ void BOUNDS loops(const __grid_constant__ Batch<CAPACITY> batch) {
  int own = 0;
  #pragma unroll
  for (int step = CAPACITY / 2; step; step /= 2)
    if (batch.first_blocks[own + step] <= blockIdx.x) own += step;
  body(batch.at[own], blockIdx.x - batch.first_blocks[own], nullptr);
}
