// Running sums. x is seen as (rows / inner, size, inner). A row has one thread, or a whole block.
template <class T, class Acc, bool BY_BLOCK>
__global__ void running_sum(const T* x, T* out, i64 rows, i64 size, i64 inner) {
  const i64 row = BY_BLOCK ? blockIdx.x : thread_index();
  if (row >= rows) return;
  const i64 start = row / inner * size * inner + row % inner;
  x += start, out += start;
  Acc carry = 0;
  if constexpr (!BY_BLOCK) {
    for (i64 i = 0; i < size; ++i) out[i * inner] = convert<T>(carry += convert<Acc>(x[i * inner]));
  } else {
    __shared__ Acc totals[32];  // of each warp
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    for (i64 first = 0; first < size; first += blockDim.x) {
      const i64 i = first + threadIdx.x;
      Acc sum = i < size ? convert<Acc>(x[i * inner]) : Acc(0);
      for (int distance = 1; distance < 32; distance *= 2) {
        const Acc before = __shfl_up_sync(~0u, sum, distance);
        if (lane >= distance) sum += before;
      }
      if (lane == 31) totals[warp] = sum;
      __syncthreads();
      for (int other = 0; other < warps; ++other) {
        if (other == warp) sum += carry;
        carry += totals[other];
      }
      if (i < size) out[i * inner] = convert<T>(sum);
      __syncthreads();
    }
  }
}
