// What every kernel may use. It includes no header, which keeps compiling quick.

using i64 = long long;
using u64 = unsigned long long;

// 16-bit floats are only stored: they convert to float, and from it.
struct f16 {
  unsigned short bits;
  f16() = default;
  __device__ explicit f16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct bf16 {
  unsigned short bits;
  bf16() = default;
  __device__ explicit bf16(float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    unsigned word = __float_as_uint(x);
    bits = x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// The type to compute in.
template <class T> struct Widened { using type = T; };
template <> struct Widened<f16> { using type = float; };
template <> struct Widened<bf16> { using type = float; };
template <class T> using Wide = typename Widened<T>::type;

template <class To, class From> __device__ To convert(From x) {
  return To(Wide<To>(Wide<From>(x)));
}

// N elements that are loaded or stored 16 bytes at a time.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];

  __device__ static Vector& in(u64 array, i64 index) { return *(Vector*)((T*)array + index); }
  __device__ T operator[](int k) const { return at[k]; }
  __device__ void put(int k, T value) { at[k] = value; }
};

template <class T> constexpr bool is_integer = T(0.5) == T(0);

// The larger and the smaller of two values, or NaN if either is.
template <class T> __device__ T larger(T a, T b) { return a >= b || a != a ? a : b; }
template <class T> __device__ T smaller(T a, T b) { return a <= b || a != a ? a : b; }

// How reductions combine two terms.
struct Sum { template <class T> __device__ static T of(T a, T b) { return a + b; } };
struct Prod { template <class T> __device__ static T of(T a, T b) { return a * b; } };
struct Max { template <class T> __device__ static T of(T a, T b) { return larger(a, b); } };
struct Min { template <class T> __device__ static T of(T a, T b) { return smaller(a, b); } };

__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
