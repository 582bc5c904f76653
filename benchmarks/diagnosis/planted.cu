// The CUDA C++ kernels of planted_suite.py. With PLANTED, each has its slowdown.
#include <cuda_bf16.h>

#include "planted.h"

#define LAUNCHER(name) extern "C" void name(float* x, float* y, int n, int sms, cudaStream_t stream)

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void reverse_tiles(const float4* x, float4* y) {
  extern __shared__ float4 tile[];
  tile[threadIdx.x] = x[thread_index()];
  __syncthreads();
  y[thread_index()] = tile[blockDim.x - 1 - threadIdx.x];
}
LAUNCHER(occupancy) {
  int bytes = PLANTED ? 96 * 1024 : 4096;
  cudaFuncSetAttribute(reverse_tiles, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  reverse_tiles<<<n / 1024, 256, bytes, stream>>>((float4*)x, (float4*)y);
}

__global__ void __launch_bounds__(1024) iterate(const float* x, float* y, int n) {
  extern __shared__ float unused[];
  for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) {
    float value = x[i];
    for (int step = 0; step < 256; step++) value = value * value + 0.1f;
    y[i] = value;
  }
}
LAUNCHER(waves) {
  cudaFuncSetAttribute(iterate, cudaFuncAttributeMaxDynamicSharedMemorySize, 160 * 1024);  // one block on an SM
  iterate<<<PLANTED ? sms + 4 : sms, 1024, 160 * 1024, stream>>>(x, y, n);
}
LAUNCHER(idle_sms) {
  cudaFuncSetAttribute(iterate, cudaFuncAttributeMaxDynamicSharedMemorySize, 160 * 1024);
  iterate<<<PLANTED ? 64 : sms, 1024, 160 * 1024, stream>>>(x, y, n);
}

__global__ void scale_matrix(const float* x, float* y, int width) {
  int fast = thread_index() % width, slow = thread_index() / width;
  int i = PLANTED ? fast * width + slow : slow * width + fast;
  y[i] = 2 * x[i];
}
LAUNCHER(uncoalesced) { scale_matrix<<<n / 256, 256, 0, stream>>>(x, y, 4096); }

__global__ void transpose_tiles(const float* x, float* y, int width) {
  __shared__ float tile[32][PLANTED ? 32 : 33];
  int column = blockIdx.x * 32, row = blockIdx.y * 32;
  for (int j = threadIdx.y; j < 32; j += 8) tile[j][threadIdx.x] = x[(row + j) * width + column + threadIdx.x];
  __syncthreads();
  for (int j = threadIdx.y; j < 32; j += 8) y[(column + j) * width + row + threadIdx.x] = tile[threadIdx.x][j];
}
LAUNCHER(bank_conflicts) { transpose_tiles<<<dim3(128, 128), dim3(32, 8), 0, stream>>>(x, y, 4096); }

__global__ void harmonics(const float* x, float* y) {
  float value = x[thread_index()], sum = 0;
  for (int k = 1; k <= 8; k++) sum += PLANTED ? sinf(k * value) : __sinf(k * value);
  y[thread_index()] = sum;
}
LAUNCHER(precise_function) { harmonics<<<n / 256, 256, 0, stream>>>(x, y); }

__global__ void copy_rows(const __nv_bfloat16* x, __nv_bfloat16* y) {
  if (PLANTED)
    for (int i = blockIdx.x * 2048 + threadIdx.x; i < (blockIdx.x + 1) * 2048; i += 256) y[i] = x[i];
  else
    ((uint4*)y)[thread_index()] = ((const uint4*)x)[thread_index()];
}
LAUNCHER(vectorisation) { copy_rows<<<n / 1024, 256, 0, stream>>>((__nv_bfloat16*)x, (__nv_bfloat16*)y); }

__global__ void __launch_bounds__(256, PLANTED ? 8 : 2) normalize_rows(const float* x, float* y) {
  float row[64], sum = 0;
  int first = blockIdx.x * 256 * 64 + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 64; i++) sum += row[i] = x[first + i * 256];
#pragma unroll
  for (int i = 0; i < 64; i++) y[first + i * 256] = row[i] - sum;
}
LAUNCHER(spills) { normalize_rows<<<n / 256 / 64, 256, 0, stream>>>(x, y); }

__global__ void polynomial(const float* x, float* y) {
  float value = x[thread_index()], sum = 1;
  for (int k = 0; k < 32; k++) sum = PLANTED ? sum * value * 0.3 + 0.1 : sum * value * 0.3f + 0.1f;
  y[thread_index()] = sum;
}
LAUNCHER(double_precision) { polynomial<<<n / 256, 256, 0, stream>>>(x, y); }

__global__ void sum_warps(const float* x, float* y) {
  float value = x[thread_index()];
#if PLANTED
  atomicAdd(y + thread_index() / 32, value);
#else
  for (int lanes = 16; lanes; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
  if (threadIdx.x % 32 == 0) y[thread_index() / 32] = value;
#endif
}
LAUNCHER(atomics) { sum_warps<<<n / 256, 256, 0, stream>>>(x, y); }
