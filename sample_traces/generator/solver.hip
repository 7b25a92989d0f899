// A made-up program that gives the synthetic samples their source lines. It has never been compiled.
#include <hip/hip_runtime.h>

template <typename T, int Tile>
__global__ void gemm_tile(const T* a, const T* b, float* c, int n) {
  __shared__ T a_tile[Tile][64], b_tile[64][Tile];
  float16v sum = {};
  for (int k = 0; k < n; k += 64) {
    stage_tiles(a, b, a_tile, b_tile, k);
    __syncthreads();
    half4v left = fragment(a_tile), right = fragment(b_tile);
    sum = __builtin_amdgcn_mfma_f32_32x32x8f16(left, right, sum, 0, 0, 0);
  }
  store_tile(c, sum);
}

template <typename T>
__global__ void axpy(T alpha, const T* x, T* y) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = alpha * x[i] + y[i];
}

template <typename T>
__global__ void transpose(const T* in, T* out, int n) {
  __shared__ T tile[32][32 + PADDING];
  tile[threadIdx.y][threadIdx.x] = in[source_index(n)];
  __syncthreads();
  out[target_index(n)] = tile[threadIdx.x][threadIdx.y];
}

__device__ inline double face_value(const double* field, int cell) {
  return 0.5 * (field[cell] + field[cell + STRIDE]);
}

__global__ void gather_faces(const int* cells, const double* field, double* faces) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  int cell = cells[i];
  faces[i] = face_value(field, cell);
}

__global__ void reduce_norm(const double* x, double* norm, size_t n) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    double value = x[i];
    atomicAdd(norm, value * value);
  }
}

__global__ void advance_particles(Particle* particles, float dt) {
  Particle particle = particles[blockIdx.x * blockDim.x + threadIdx.x];
  float history[24];
  while (particle.time < dt) {
    if (crosses_wall(particle)) reflect(particle, history);
    particle.position += particle.velocity * __expf(-particle.drag);
  }
}
