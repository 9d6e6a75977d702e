// Kernels that make values from their positions.

// Philox 4x64 with ten rounds (Salmon et al., 2011), with NumPy's order of words.
__device__ void philox(u64 (&counter)[4], u64 key0, u64 key1) {
  constexpr u64 M0 = 0xD2E7470EE14C6C93, M1 = 0xCA5A826395121157;
  #pragma unroll
  for (int round = 0; round < 10; ++round) {
    const u64 first = counter[0], third = counter[2];
    counter[0] = __umul64hi(M1, third) ^ counter[1] ^ key0;
    counter[1] = M1 * third;
    counter[2] = __umul64hi(M0, first) ^ counter[3] ^ key1;
    counter[3] = M0 * first;
    key0 += 0x9E3779B97F4A7C15;
    key1 += 0xBB67AE8584CAA73B;
  }
}

// A thread turns one block of 256 bits into four doubles or eight floats.
template <class T> __global__ void uniform(const i64* state, T* out, i64 size, i64 draw) {
  constexpr int COUNT = 32 / sizeof(T);
  const i64 block = thread_index();
  u64 bits[4] = {u64(block + 1), u64(state[1] + draw), 0, 0};
  philox(bits, state[0], 0);
  #pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    const i64 i = block * COUNT + k;
    if (i >= size) return;
    if constexpr (COUNT == 4) out[i] = (bits[k] >> 11) * 0x1p-53;
    else out[i] = (unsigned(bits[k / 2] >> 32 * (k % 2)) >> 8) * 0x1p-24f;
  }
}
