// A stand-in for bitsandbytes' HIP build, with the faults of each release.
//
//   STANDIN_BITSANDBYTES_FAULT=bad_code  HIP cannot load its code, though the arch is there.
//   STANDIN_BITSANDBYTES_LOG=FILE        Conversions compute nothing, and append four int64 to the
//                                        file: their three pointers and the count.
#include "libraries/bitsandbytes/standin/library.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>

#include "libraries/blas/standins/rocblas.hpp"

namespace standin {
namespace {

namespace reference = rocd::reference;

constexpr int kInvalidConfiguration = 9;
constexpr int kInvalidImage = 200;

int64_t groups(int64_t count, int64_t size) { return (count + size - 1) / size; }

int wave_size(int device) {
  int size = 0;
  hipDeviceGetAttribute(&size, 87, device);
  return size;
}

int own_wave_size() {
  int device = 0;
  hipGetDevice(&device);
  return wave_size(device);
}

/// What the host code takes the wave size to be, when it works out a grid.
int assumed_wave_size() {
  if (standin_release >= 5000) return wave_size(0);
  return standin_release >= 4800 ? 32 : 64;
}

int load_error() {
  if (variable("STANDIN_BITSANDBYTES_FAULT") == "bad_code") return kInvalidImage;
  return has_code_for_device() ? 0 : kNoBinaryForGpu;
}

void exit_on_error() {
  if (const int error = hipPeekAtLastError()) {
    std::fprintf(stderr, "Error %s in file ops.hip\n", hipGetErrorString(error));
    std::exit(1);
  }
}

template <class Work>
void launch_or_exit(void* stream, int64_t grid, Work work) {
  if (const int error = grid <= 0 ? kInvalidConfiguration : load_error()) {
    standin_hip_set_last_error(error);
  } else {
    launch(stream, work);
  }
  exit_on_error();
}

bool logged(const void* values, const void* packed, const void* absmax, int count) {
  const std::string path(variable("STANDIN_BITSANDBYTES_LOG"));
  std::FILE* file = path.empty() ? nullptr : std::fopen(path.c_str(), "ae");
  if (file == nullptr) return false;
  const auto address = [](const void* pointer) { return reinterpret_cast<int64_t>(pointer); };
  const int64_t record[] = {address(values), address(packed), address(absmax), count};
  std::fwrite(record, sizeof record, 1, file);
  std::fclose(file);
  return true;
}

void dequantize(Type type, Format format, const uint8_t* packed, const float* absmax, void* values,
                int blocksize, int count, void* stream) {
  if (logged(values, packed, absmax, count)) return;
  launch_or_exit(stream, count, [=] {
    touch(values, count * reference::size_of(type), "the values");
    touch(absmax, groups(groups(count, 1024) * 1024, blocksize) * 4, "the last tile's scales");
    reference::dequantize(weights_at(format, packed, absmax, blocksize, count), {values, type});
  });
}

}  // namespace

Quantized weights_at(Format format, const uint8_t* packed, const float* absmax, int64_t blocksize,
                     int64_t count) {
  touch(packed, groups(count, 2), "the codes");
  if (absmax != nullptr) touch(absmax, groups(count, blocksize) * 4, "the scales");
  return {format, count, blocksize, {packed, Type::u8}, {absmax, Type::f32}};
}

void require_aligned(const void* pointer) {
  if (reinterpret_cast<uintptr_t>(pointer) % 16 != 0) abort_with("Misaligned vector load");
}

#define DEFINE_CONVERSIONS(name, type, format)                                                \
  STANDIN_EXPORT void cdequantize_blockwise_##name##_##format(                                \
      const float*, const uint8_t* packed, const float* absmax, void* values, int blocksize,  \
      int count, void* stream) {                                                              \
    dequantize(Type::type, Format::format, packed, absmax, values, blocksize, count, stream); \
  }

DEFINE_CONVERSIONS(fp32, f32, nf4)
DEFINE_CONVERSIONS(fp32, f32, fp4)
DEFINE_CONVERSIONS(fp16, f16, nf4)
DEFINE_CONVERSIONS(fp16, f16, fp4)
DEFINE_CONVERSIONS(bf16, bf16, nf4)
DEFINE_CONVERSIONS(bf16, bf16, fp4)

STANDIN_EXPORT void cgemm_4bit_inference_naive_fp32(int rows, int /*n*/, int k, const float* x,
                                                    const uint8_t* packed, const float* absmax,
                                                    const float* code_values, float* out,
                                                    int /*lda*/, int ldb, int /*ldc*/,
                                                    int blocksize, void* stream) {
  require_aligned(x);
  require_aligned(packed);
  // Each wave of a 128-thread group takes one row.
  const int64_t launched = groups(rows, 128 / assumed_wave_size()) * (128 / own_wave_size());
  launch_or_exit(stream, launched, [=] {
    touch(x, int64_t{k} * 4, "x");
    touch(out, int64_t{rows} * 4, "out");
    touch(code_values, 64, "the code values");
    touch(packed, int64_t{rows} * ldb, "the codes");
    touch(absmax, groups(launched * 2 * ldb, blocksize) * 4, "the scales of every launched row");
    for (int64_t row = 0; row < rows && row < launched; ++row) {
      double sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        const int code = packed[row * ldb + i / 2] >> (i % 2 == 0 ? 4 : 0) & 15;
        sum += double{x[i]} * (code_values[code] * absmax[(row * 2 * ldb + i) / blocksize]);
      }
      out[row] = static_cast<float>(sum);
    }
  });
}

/// As in the released files, hipBLAS is a dependency, for 8-bit work.
STANDIN_EXPORT void* get_context() {
  RocblasHandle* handle = nullptr;
  hipblasCreate(&handle);
  return handle;
}

/// HIP's own function. It is here because the stand-in runtime knows nothing of fat binaries.
STANDIN_EXPORT int hipFuncGetAttributes(void* /*attributes*/, const void* /*kernel*/) {
  const int error = load_error();
  if (error != 0) standin_hip_set_last_error(error);
  return error;
}

}  // namespace standin
