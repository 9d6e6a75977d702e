// FollowPaths. A block has a sequence, and keeps the last step's probabilities beside this one's:
// in shared memory, or in `spill` if that is given.
template <class T>
__global__ void __launch_bounds__(1024)
    follow_paths(const T* __restrict__ scores, const i64* __restrict__ track, const i64* end,
                 T* __restrict__ arrived, T* spill, int steps, int places, int reverse) {
  extern __shared__ __align__(8) char shared[];
  const T NEVER = -__uint_as_float(0x7f800000);
  const i64 sequence = blockIdx.x;
  const int way = reverse ? -1 : 1;
  T* before = spill ? spill + sequence * 2 * places : (T*)shared;
  T* now = before + places;
  track += sequence * places;
  const i64 start = reverse ? end[sequence] : 0;
  for (int at = threadIdx.x; at < places; at += blockDim.x) before[at] = at == start ? T(0) : NEVER;

  for (int step = 0; step < steps; ++step) {
    __syncthreads();
    const i64 row = (i64(reverse ? steps - 1 - step : step) * gridDim.x + sequence) * places;
    for (int at = threadIdx.x; at < places; at += blockDim.x) {
      const T score = scores[row + at];
      const int behind = reverse ? places - 1 - at : at;
      const T stays = before[at], advances = behind > 0 ? before[at - way] : NEVER;
      const T skips = behind > 1 && track[at] != track[at - 2 * way] ? before[at - 2 * way] : NEVER;
      const T most = larger(stays, larger(advances, skips));
      const T sum = exp(stays - most) + exp(advances - most) + exp(skips - most);
      const T total = most == NEVER ? NEVER : most + log(sum);
      arrived[row + at] = total;
      now[at] = total + score;
    }
    T* const spare = before;
    before = now, now = spare;
  }
}
