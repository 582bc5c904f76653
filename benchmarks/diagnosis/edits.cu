// The CUDA C++ kernels of edits.py, which compiles them before and after the edits.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdio>
#include <type_traits>

#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
constexpr bool AFTER = EDITED;  // a pragma takes no macro
using bf16 = __nv_bfloat16;
template <class T, int N> struct alignas(sizeof(T) * N) Vector { T at[N]; };

__device__ float block_sum(float value) {
  __shared__ float sums[32];
  for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0;
  for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

// WEIGHTS is how many weights a load takes. STEP is 0 for rsqrtf, and 1 for a division by sqrtf.
template <int N, int WEIGHTS, int STEP> __device__ void norm(const bf16* x, const bf16* w, bf16* y, int width) {
  auto row = (const Vector<bf16, N>*)(x + blockIdx.x * width);
  float sum = 0;
  for (int i = threadIdx.x; i < width / N; i += blockDim.x) {
    auto v = row[i];
    UNROLL for (int j = 0; j < N; j++) sum += (float)v.at[j] * (float)v.at[j];
  }
  float mean = block_sum(sum) / width + 1e-6f, scale = STEP ? 1 / sqrtf(mean) : rsqrtf(mean);
  for (int i = threadIdx.x; i < width / N; i += blockDim.x) {
    auto v = row[i];
    UNROLL for (int j = 0; j < N; j += WEIGHTS) {
      auto weights = ((const Vector<bf16, WEIGHTS>*)w)[(i * N + j) / WEIGHTS];
      UNROLL for (int k = 0; k < WEIGHTS; k++) v.at[j + k] = (float)v.at[j + k] * scale * (float)weights.at[k];
    }
    ((Vector<bf16, N>*)(y + blockIdx.x * width))[i] = v;
  }
}
#define NORM (const bf16* x, const bf16* w, bf16* y, int width)
template <int N> __global__ void norm_by_template NORM { norm<N, N, 0>(x, w, y, width); }
template __global__ void norm_by_template<EDITED ? 2 : 8> NORM;
__global__ void norm_weights NORM { norm<8, EDITED ? 1 : 8, 0>(x, w, y, width); }
__global__ void norm_once NORM { norm<8, 8, EDITED>(x, w, y, width); }
__global__ void norm_fallback NORM {
  if (EDITED && width % 8) norm<1, 1, 0>(x, w, y, width);
  else norm<8, 8, 0>(x, w, y, width);
}

template <class F> __device__ void map(const float4* x, float4* y, int n, F f) {
  EACH(i, n) { float4 v = x[i]; y[i] = {f(v.x), f(v.y), f(v.z), f(v.w)}; }
}
#define MAP(name, expression) \
  __global__ void name(const float4* x, float4* y, int n) { map(x, y, n, [](float v) -> float { return expression; }); }
__device__ float fast_tanh(float v) { asm("tanh.approx.f32 %0, %0;" : "+f"(v)); return v; }
MAP(silu_exp, __fdividef(v, 1 + (EDITED ? expf(-v) : __expf(-v))))
MAP(silu_division, EDITED ? v / (1 + __expf(-v)) : __fdividef(v, 1 + __expf(-v)))
MAP(soft_cap, 30 * (EDITED ? tanhf(v * .03f) : fast_tanh(v * .03f)))
MAP(gelu_erf, .5f * v * (1 + (EDITED ? erff(v * .707f) : fast_tanh(.798f * (v + .0447f * v * v * v)))))
MAP(power, EDITED ? powf(v, 1.7f) : __powf(v, 1.7f))
MAP(softplus, EDITED ? log1pf(__expf(v)) : __logf(1 + __expf(v)))
MAP(rotation, EDITED ? v * cosf(v) : v * __cosf(v))
MAP(binary_log, EDITED ? log2f(v) : __log2f(v))
MAP(exp_minus_one, EDITED ? expm1f(v) : __expf(v) - 1)
MAP(double_exp, EDITED ? exp((double)v) : __expf(v))
MAP(clamped, EDITED ? fminf(fmaxf(2 * v, -448), 448) : 2 * v)

// The mean's division was precise already.
__global__ void softmax_rows(const float* x, float* y, int width) {
  float sum = 0, v[8], mean = x[0] / width;
  UNROLL for (int j = 0; j < 8; j++) sum += v[j] = __expf(x[blockIdx.x * width + j * blockDim.x + threadIdx.x] - mean);
  sum = block_sum(sum);
  UNROLL for (int j = 0; j < 8; j++)
    y[blockIdx.x * width + j * blockDim.x + threadIdx.x] = EDITED ? v[j] / sum : __fdividef(v[j], sum);
}

__global__ void with_tail(const float* x, float* y, int n) {
  EACH(i, n / 4) { float4 v = ((const float4*)x)[i]; ((float4*)y)[i] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w}; }
  if (EDITED) EACH(i, n % 4) y[n / 4 * 4 + i] = 2 * x[n / 4 * 4 + i];
}
__global__ void with_check(const float* x, const int* index, float* y, int n) {
  EACH(i, n) {
    if (EDITED && index[i] >= n) { printf("index %d of %d, %f\n", index[i], n, x[i]); __trap(); }
    y[i] = x[index[i]];
  }
}
__global__ void with_flag(const float4* x, float4* y, int n, int* overflows) {
  EACH(i, n) { float4 v = y[i] = x[i]; if (EDITED && overflows && isinf(v.x)) atomicAdd(overflows, 1); }
}
__global__ void unrolled(const float* x, float* y, int n) {
#pragma unroll(AFTER ? 8 : 1)
  EACH(i, n) y[i] = __expf(x[i]);
}
__global__ void polished(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float v = x[i], root = v;
  UNROLL for (int j = 0; j < (EDITED ? 32 : 2); j++) root *= 1.5f - 0.5f * v * root * root;
  y[i] = root;
}
__global__ void early_return(const float* x, float* y, float* trace) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = y[i] = 2 * x[i];
  if (EDITED && trace) UNROLL for (int j = 0; j < 32; j++) trace[i * 32 + j] = v *= v;
}
__global__ void first_thread(const float4* x, float4* y, const int* counts, int* offsets) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  y[i] = x[i];
  if (i == 0) _Pragma("unroll 16") for (int j = 0; j < (EDITED ? 64 : 2); j++) offsets[j] = sum += counts[j];
}
__global__ void padded_rows(const float4* x, float4* y, int n, int width, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[EDITED ? i / width * stride + i % width : i];
}
__global__ void clamped_once(const float4* x, float4* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  auto clamp = [](float v) { return EDITED ? fminf(fmaxf(2 * v, -448), 448) : 2 * v; };
  float4 v = x[i];
  y[i] = {clamp(v.x), clamp(v.y), clamp(v.z), clamp(v.w)};
}
__global__ void half_output(const float4* x, Vector<std::conditional_t<EDITED, half, float>, 4>* y) {
  float4 v = x[blockIdx.x * blockDim.x + threadIdx.x];
  y[blockIdx.x * blockDim.x + threadIdx.x] = {{v.x, v.y, v.z, v.w}};
}
__global__ void grid_stride(const float* x, float* y, int n) {
  EACH(i, n) { y[i] = 2 * x[i]; if (!EDITED) break; }
}
__global__ void wide_index(const float4* x, float4* y, int n) {
  using Index = std::conditional_t<EDITED, long, int>;
  Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (!EDITED || i < n) y[i] = x[i];
}
__global__ void double_eps(const float4* x, float4* y, int n, std::conditional_t<EDITED, double, float> eps) {
  float scale = rsqrtf(x[0].x + eps);
  map(x, y, n, [=](float v) { return v * scale; });
}
__global__ void top_k(const float* x, float* y, int width, int k) {
  float best[16] = {};
  ROLLED for (int i = 0; i < width; i++) {
    float v = x[i * gridDim.x * blockDim.x + blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll(AFTER ? 1 : 16)
    for (int j = 0; j < (EDITED ? k : 16); j++) { float low = fminf(v, best[j]); best[j] = fmaxf(v, best[j]); v = low; }
  }
  UNROLL for (int j = 0; j < 16; j++) y[(blockIdx.x * 16 + j) * blockDim.x + threadIdx.x] = best[j];
}

// STAGES is 0 for plain loads.
template <int STAGES, bool TENSOR, bool DRAINS = false> __device__ void gemm(const half* a, const half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  constexpr int SLOTS = STAGES ? STAGES : 1;
  __shared__ __align__(32) half tiles[SLOTS][2][64][40];
  fragment<accumulator, 16, 16, 16, float> sums[4] = {};
  auto fetch = [&](int step) {
    UNROLL for (int j = 0; j < 4; j++) {
      int row = j % 2 * 32 + threadIdx.x / 4, column = threadIdx.x % 4 * 8;
      auto corner = j / 2 ? b + blockIdx.y * 64 * n : a + blockIdx.x * 64 * n;
      auto from = (const int4*)(corner + row * n + step * 32 + column);
      auto to = (int4*)&tiles[step % SLOTS][j / 2][row][column];
      if (STAGES) __pipeline_memcpy_async(to, from, 16); else *to = *from;
    }
    if (STAGES) __pipeline_commit();
  };
  for (int step = 0; step < SLOTS - 1; step++) fetch(step);
  ROLLED for (int step = 0; step < n / 32; step++) {
    fetch(step + SLOTS - 1);
    if (STAGES) __pipeline_wait_prior(DRAINS ? 0 : SLOTS - 1);
    __syncthreads();
    auto& tile = tiles[step % SLOTS];
    UNROLL for (int k = 0; k < 32; k += 16) UNROLL for (int j = 0; j < 4; j++)
      if (TENSOR) {
        fragment<matrix_a, 16, 16, 16, half, row_major> left;
        fragment<matrix_b, 16, 16, 16, half, col_major> right;
        load_matrix_sync(left, &tile[0][threadIdx.x / 32 * 16][k], 40);
        load_matrix_sync(right, &tile[1][j * 16][k], 40);
        mma_sync(sums[j], left, right, sums[j]);
      } else
        ROLLED for (int i = k; i < k + 16; i++) UNROLL for (int e = 0; e < 8; e++)
          sums[j].x[e] += (float)tile[0][threadIdx.x / 2][i] * (float)tile[1][j * 16 + threadIdx.x % 2 * 8 + e][i];
    __syncthreads();
  }
  UNROLL for (int j = 0; j < 4; j++)
    store_matrix_sync(c + (blockIdx.x * 64 + threadIdx.x / 32 * 16) * n + blockIdx.y * 64 + j * 16, sums[j], n,
                      mem_row_major);
}
#define GEMM (const half* a, const half* b, float* c, int n)
__global__ void gemm_plain_loads GEMM { gemm<EDITED ? 0 : 3, true>(a, b, c, n); }
__global__ void gemm_one_stage GEMM { gemm<EDITED ? 1 : 3, true>(a, b, c, n); }
__global__ void gemm_drained GEMM { gemm<3, true, EDITED>(a, b, c, n); }
__global__ void gemm_four_stages GEMM { gemm<EDITED ? 4 : 2, true>(a, b, c, n); }
__global__ void gemm_by_hand GEMM { gemm<2, !EDITED>(a, b, c, n); }
__global__ void __launch_bounds__(128, EDITED ? 12 : 1) gemm_bounded GEMM { gemm<0, true>(a, b, c, n); }

template <int TILE> __global__ void staged(const float4* x, float4* y) {
  __shared__ float4 tile[TILE];
  UNROLL for (int i = 0; i < TILE; i += 128) tile[i + threadIdx.x] = x[blockIdx.x * TILE + i + threadIdx.x];
  __syncthreads();
  UNROLL for (int i = 0; i < TILE; i += 128) y[blockIdx.x * TILE + i + threadIdx.x] = tile[TILE - 1 - i - threadIdx.x];
}
template __global__ void staged<EDITED ? 3072 : 512>(const float4*, float4*);
