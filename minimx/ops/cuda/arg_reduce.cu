// It sees x as (rows / inner, size, inner), and gives a row to LANES threads.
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
