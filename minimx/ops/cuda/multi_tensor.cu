// Kernels on lists of arrays.
#include "multi_tensor.cuh"

// An item's words are its address.
template <class T, int CAPACITY>
__global__ void clear_unless_finite(const __grid_constant__ List<1, CAPACITY> list, bool* flag) {
  const auto& item = list.at[list.own()];
  const T* x = (const T*)item.words[0];
  bool is_finite = true;
  #pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const i64 i = first_element(item) + k * 256;
    if (i < item.size) is_finite &= isfinite(Wide<T>(x[i]));
  }
  if (!is_finite) *flag = false;
}

// An item's words are the two addresses, the source's three sizes, and the target's last two.
template <class From, class To, int CAPACITY>
__global__ void repack(const __grid_constant__ List<7, CAPACITY> list) {
  const auto& item = list.at[list.own()];
  const From* source = (const From*)item.words[0];
  To* target = (To*)item.words[1];
  const unsigned leads = item.words[2], rows = item.words[3], columns = item.words[4];
  const unsigned new_rows = item.words[5], new_columns = item.words[6];
  To values[PER_THREAD];
  #pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    const unsigned i = first_element(item) + k * 256, rest = i / new_columns;
    const unsigned row = i % new_columns, column = rest % new_rows, lead = rest / new_rows;
    const bool exists = lead < leads && row < rows && column < columns;
    values[k] = exists ? convert<To>(source[(lead * rows + row) * columns + column]) : convert<To>(0);
  }
  #pragma unroll
  for (int k = 0; k < PER_THREAD; ++k)
    if (const i64 i = first_element(item) + k * 256; i < item.size) target[i] = values[k];
}
