// Weighted sums of taps: see primitives/taps.py. A group of 1 << `log_lanes` threads takes a point,
// and its lanes share out the inner axis, so that they touch neighbouring addresses.

struct Sizes { i64 outer, size, inner, taps, points, log_lanes; };

struct Place {
  int lanes, lane;
  i64 row, outer, point;  // `row` counts the points of all of the outer axis

  __device__ Place(const Sizes& sizes)
      : lanes(1 << sizes.log_lanes), lane(thread_index() & (lanes - 1)),
        row(thread_index() >> sizes.log_lanes), outer(u64(row) / u64(sizes.points)),
        point(row - outer * sizes.points) {}
};

// Here and in `dot_taps`, `inner` counts packs of WIDTH.
template <class T, class Index, int WIDTH>
__global__ void gather_taps(const Vector<T, WIDTH>* __restrict__ table,
                            const Index* __restrict__ indices, const T* __restrict__ weights,
                            Vector<T, WIDTH>* __restrict__ values, const Sizes sizes) {
  const Place place(sizes);
  if (place.outer >= sizes.outer) return;
  table += place.outer * sizes.size * sizes.inner;
  constexpr int AT_ONCE = 4;  // loads in flight
  for (i64 i = place.lane; i < sizes.inner; i += place.lanes) {
    Vector<T, WIDTH> sum = {};
    for (int first = 0; first < sizes.taps; first += AT_ONCE) {
      T weight[AT_ONCE];
      Index index[AT_ONCE];
      Vector<T, WIDTH> found[AT_ONCE] = {};
      #pragma unroll
      for (int n = 0; n < AT_ONCE; ++n) {
        const i64 tap = (first + n) * sizes.points + place.point;
        weight[n] = first + n < sizes.taps ? weights[tap] : 0;
        index[n] = first + n < sizes.taps ? indices[tap] : 0;
      }
      #pragma unroll
      for (int n = 0; n < AT_ONCE; ++n)
        if (weight[n] != 0 && u64(index[n]) < sizes.size) found[n] = table[index[n] * sizes.inner + i];
      #pragma unroll
      for (int n = 0; n < AT_ONCE; ++n)
        for (int k = 0; k < WIDTH; ++k) sum.at[k] += weight[n] * found[n].at[k];
    }
    values[place.row * sizes.inner + i] = sum;
  }
}

// It takes an `outer` of 1, and groups of at most a warp.
template <class T, class Index, int WIDTH>
__global__ void dot_taps(const Vector<T, WIDTH>* __restrict__ table,
                         const Index* __restrict__ indices,
                         const Vector<T, WIDTH>* __restrict__ values, T* __restrict__ dots,
                         const Sizes sizes) {
  const Place place(sizes);
  const bool exists = place.row < sizes.points;  // the others stay for the shuffles
  constexpr int AT_ONCE = 4;
  for (int first = 0; first < sizes.taps; first += AT_ONCE) {
    T sum[AT_ONCE] = {};
    Index index[AT_ONCE];
    #pragma unroll
    for (int n = 0; n < AT_ONCE; ++n)
      index[n] = first + n < sizes.taps ? indices[(first + n) * sizes.points + place.point] : -1;
    for (i64 i = place.lane; exists && i < sizes.inner; i += place.lanes) {
      const Vector<T, WIDTH> value = values[place.point * sizes.inner + i];
      Vector<T, WIDTH> found[AT_ONCE] = {};
      #pragma unroll
      for (int n = 0; n < AT_ONCE; ++n)
        if (u64(index[n]) < sizes.size) found[n] = table[index[n] * sizes.inner + i];
      #pragma unroll
      for (int n = 0; n < AT_ONCE; ++n)
        for (int k = 0; k < WIDTH; ++k) sum[n] += value.at[k] * found[n].at[k];
    }
    #pragma unroll
    for (int n = 0; n < AT_ONCE; ++n) {
      for (int gap = place.lanes / 2; gap; gap /= 2) sum[n] += __shfl_xor_sync(~0u, sum[n], gap);
      if (exists && place.lane == 0 && first + n < sizes.taps)
        dots[(first + n) * sizes.points + place.point] = sum[n];
    }
  }
}

// Atomic sums of floats depend on their order; those of integers do not. So a repeatable sum first
// finds the exponent of its largest term, and then adds its terms in fixed point on that scale.
struct FixedSum {
  u64 total;
  int exponent;      // plus BIAS, so that a cleared sum has the least
  float not_finite;  // the sum of such terms, which is the same in any order
  static constexpr int BIAS = 2048;

  // `bits` is how many a term may take up without the total overflowing.
  __device__ int shift(int bits) const { return bits - 1 - (exponent - BIAS); }
};

struct Add {
  template <class T> __device__ static void to(T* sum, T term, int) { atomicAdd(sum, term); }
};

struct Measure {
  __device__ static void to(FixedSum* sum, double term, int) {
    if (isfinite(term)) atomicMax(&sum->exponent, ilogb(term) + FixedSum::BIAS);
    else atomicAdd(&sum->not_finite, float(term));
  }
};

struct AddFixed {
  __device__ static void to(FixedSum* sum, double term, int bits) {
    if (isfinite(term)) atomicAdd(&sum->total, u64(llrint(ldexp(term, sum->shift(bits)))));
  }
};

// Without WEIGHTS they are ones.
template <class T, class Index, bool WEIGHTS, class Step, class Total>
__global__ void scatter_taps(const T* __restrict__ values, const Index* __restrict__ indices,
                             const T* __restrict__ weights, Total* table, const Sizes sizes,
                             int bits) {
  const Place place(sizes);
  if (place.outer >= sizes.outer) return;
  values += place.row * sizes.inner;
  table += place.outer * sizes.size * sizes.inner;
  for (i64 tap = place.point; tap < sizes.taps * sizes.points; tap += sizes.points) {
    const T weight = WEIGHTS ? weights[tap] : 1;
    const i64 index = indices[tap];
    if (weight == 0 || u64(index) >= sizes.size) continue;
    #pragma unroll 4
    for (i64 i = place.lane; i < sizes.inner; i += place.lanes) {
      const T term = weight * values[i];
      if (term != 0) Step::to(table + index * sizes.inner + i, term, bits);
    }
  }
}

template <class T>
__global__ void round_fixed_sums(const FixedSum* sums, T* table, i64 count, int bits) {
  if (thread_index() >= count) return;
  const FixedSum sum = sums[thread_index()];
  table[thread_index()] = ldexp(double(i64(sum.total)), -sum.shift(bits)) + sum.not_finite;
}
