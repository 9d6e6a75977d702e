// Reductions along axes. Sums come in a fixed order, so they repeat bit for bit.

struct Sum {
  template <class T> __device__ static T start(T) { return T(0); }
  template <class T> __device__ static T combine(T a, T b) { return a + b; }
};
struct Prod {
  template <class T> __device__ static T start(T) { return T(1); }
  template <class T> __device__ static T combine(T a, T b) { return a * b; }
};
// An extreme may count an element twice, so it starts from any one.
struct Max {
  template <class T> __device__ static T start(T any) { return any; }
  template <class T> __device__ static T combine(T a, T b) { return larger(a, b); }
};
struct Min {
  template <class T> __device__ static T start(T any) { return any; }
  template <class T> __device__ static T combine(T a, T b) { return smaller(a, b); }
};

// x is (units / kept, outer, kept, inner) in packs, reduced over `outer` and `inner`. With ROWS
// a pack lies along `inner`; otherwise `inner` is 1 and a pack holds WIDTH separate results.
// `lanes` threads share a unit, and each row of the grid writes a partial result of its own.
template <class Op, class In, class Acc, class Out, int WIDTH, bool ROWS>
__global__ void reduce(const Vector<In, WIDTH>* __restrict__ x, Out* __restrict__ out,
                       unsigned units, unsigned outer, unsigned kept, unsigned inner,
                       unsigned lanes) {
  constexpr int RESULTS = ROWS ? 1 : WIDTH;
  __shared__ Acc partial[RESULTS][256];
  const unsigned per_block = 256 / lanes, t = threadIdx.x;
  const unsigned lane = ROWS ? t % lanes : t / per_block;
  const unsigned wanted = blockIdx.x * per_block + (ROWS ? t / lanes : t % per_block);
  const unsigned unit = min(wanted, units - 1);
  x += (i64(unit / kept) * outer * kept + unit % kept) * inner;

  Acc total[RESULTS];
  for (int k = 0; k < RESULTS; ++k) total[k] = Op::start(convert<Acc>(x->at[k]));
  const auto load = [&](unsigned r) {
    return ROWS ? x[i64(r / inner) * kept * inner + r % inner] : x[i64(r) * kept];
  };
  const auto add = [&](const Vector<In, WIDTH>& pack) {
    #pragma unroll
    for (int k = 0; k < WIDTH; ++k)
      total[k % RESULTS] = Op::combine(total[k % RESULTS], convert<Acc>(pack.at[k]));
  };
  const unsigned count = outer * inner, step = lanes * gridDim.y;
  unsigned r = blockIdx.y * lanes + lane;
  for (; r + 3 * step < count; r += 4 * step) {  // four loads in flight
    const auto a = load(r), b = load(r + step), c = load(r + 2 * step), d = load(r + 3 * step);
    add(a), add(b), add(c), add(d);
  }
  for (; r < count; r += step) add(load(r));

  for (int k = 0; k < RESULTS; ++k) partial[k][t] = total[k];
  for (unsigned half = lanes / 2; half; half /= 2) {
    __syncthreads();
    const unsigned other = t + (ROWS ? half : half * per_block);
    if (lane < half)
      for (int k = 0; k < RESULTS; ++k) partial[k][t] = Op::combine(partial[k][t], partial[k][other]);
  }
  if (lane == 0 && wanted < units)
    for (int k = 0; k < RESULTS; ++k)
      out[(i64(blockIdx.y) * units + unit) * RESULTS + k] = convert<Out>(partial[k][t]);
}

// The kernels below see x as (rows / inner, size, inner), and give a row to LANES threads.

template <int LANES, class Op, class T> __device__ T across_lanes(T value) {
  for (int distance = LANES / 2; distance; distance /= 2)
    value = Op::combine(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

template <class T, int LANES, bool LOG>
__global__ void softmax(const T* x, T* y, i64 rows, i64 size, i64 inner) {
  using W = Wide<T>;
  const i64 row = thread_index() / LANES, start = row / inner * size * inner + row % inner;
  if (row >= rows) return;
  const int lane = threadIdx.x % LANES;
  x += start, y += start;
  W top = x[0], total = 0;
  for (i64 i = lane; i < size; i += LANES) top = larger(top, W(x[i * inner]));
  top = across_lanes<LANES, Max>(top);
  for (i64 i = lane; i < size; i += LANES) total += exp(W(x[i * inner]) - top);
  total = across_lanes<LANES, Sum>(total);
  for (i64 i = lane; i < size; i += LANES) {
    const W shifted = W(x[i * inner]) - top;
    y[i * inner] = T(LOG ? shifted - log(total) : exp(shifted) / total);
  }
}

template <class T, class Acc, int LANES, bool IS_MAX>
__global__ void arg_reduce(const T* x, i64* out, i64 rows, i64 size, i64 inner) {
  const i64 row = thread_index() / LANES;
  if (row >= rows) return;
  x += row / inner * size * inner + row % inner;
  Acc best = convert<Acc>(x[0]);
  i64 position = 0;
  const auto consider = [&](Acc value, i64 at) {
    const bool ties = value == best || (value != value && best != best);
    const bool wins = value != value || (IS_MAX ? value > best : value < best);
    if (ties ? at < position : wins) best = value, position = at;
  };
  for (i64 i = threadIdx.x % LANES; i < size; i += LANES) consider(convert<Acc>(x[i * inner]), i);
  for (int distance = LANES / 2; distance; distance /= 2)
    consider(__shfl_xor_sync(~0u, best, distance), __shfl_xor_sync(~0u, position, distance));
  if (threadIdx.x % LANES == 0) out[row] = position;
}
