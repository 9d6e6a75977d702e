// The overflow check of many arrays in one launch. Each has blocks of its own.

constexpr int PER_THREAD = 32, CAPACITY = 512;

struct Arrays {
  i64 first_blocks[CAPACITY];  // ascending; those of unused places are beyond the grid
  i64 sizes[CAPACITY], addresses[CAPACITY];
};

template <class T>
__global__ void clear_unless_finite(const __grid_constant__ Arrays arrays, bool* flag) {
  int own = 0;
  for (int step = CAPACITY / 2; step; step /= 2)
    if (arrays.first_blocks[own + step] <= blockIdx.x) own += step;
  const T* x = (const T*)arrays.addresses[own];
  const i64 first = (blockIdx.x - arrays.first_blocks[own]) * PER_THREAD * 256 + threadIdx.x;
  bool is_finite = true;
  #pragma unroll
  for (int k = 0; k < PER_THREAD; ++k)
    is_finite &= isfinite(Wide<T>(x[min(first + k * 256, arrays.sizes[own] - 1)]));
  if (!is_finite) *flag = false;
}
