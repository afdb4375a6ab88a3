// After a launch, bitsandbytes exits if the thread has a HIP error. So it is entered only with no
// error pending, a stream that takes work, a grid that is not empty, and kernels that have loaded.
#include "providers/bitsandbytes/kernels.hpp"

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "common/arithmetic.hpp"
#include "common/codebooks.hpp"
#include "providers/bitsandbytes/api.hpp"
#include "providers/bitsandbytes/chunks.hpp"
#include "providers/hip_guards.hpp"

namespace rocd::impl::bitsandbytes {
namespace {

constexpr const char* kVendor = "bitsandbytes";
constexpr int kCaptureInvalidated = 2;
constexpr int64_t kSmallestBlock = 32;

constexpr std::pair<rocd_type, const char*> kTypeNames[] = {
    {ROCD_TYPE_F32, "fp32"}, {ROCD_TYPE_F16, "fp16"}, {ROCD_TYPE_BF16, "bf16"}};
constexpr std::pair<rocd_format_4bit, const char*> kFormatNames[] = {{ROCD_FORMAT_NF4, "nf4"},
                                                                     {ROCD_FORMAT_FP4, "fp4"}};

/// A kernel from each of its two code objects. The exported name is HIP's handle for the kernel.
constexpr const char* kSampleKernels[] = {
    "_Z20kDequantizeBlockwiseIfLi512ELi64ELi8ELi2EEvPfPhS0_PT_ii",
    "_Z14gemm_4bit_simtIfLi1EEvPKT_PKhPKfS4_S6_S6_PS0_S2_iiiii"};

bool is_capturing(const Launch& launch) { return (launch.flags & ROCD_LAUNCH_CAPTURING) != 0; }

/// Numbers that a kernel takes through a device pointer. Each is uploaded once and never changed,
/// so any stream or graph may read it, and a warm call copies nothing. Thread-safe.
class DeviceConstants {
 public:
  explicit DeviceConstants(const Hip& hip) : hip_(hip) {}

  const float* find_or_upload(std::span<const float> values, const Launch& launch) {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    const std::scoped_lock lock(mutex_);
    if (const auto known = by_bytes_.find(bytes); known != by_bytes_.end()) return known->second;

    if (is_capturing(launch)) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and bitsandbytes needs constants for these weights on the "
           "device; call rocd_prepare before the capture");
    }
    if (used_ + values.size() > kCapacity) {
      throw Declined({"nested_scales",
                      text("all {} places for distinct nested offsets are in use", kCapacity),
                      {}});
    }
    const RelaxedCapture relaxed(&hip_);
    if (!memory_) memory_.emplace(hip_, kCapacity * sizeof(float), "bitsandbytes' constants");
    auto* slot = static_cast<float*>(memory_->data()) + used_;
    hip_.check(hip_.hipMemcpyAsync(slot, bytes.data(), bytes.size(), hip::kCopyHostToDevice,
                                   launch.stream),
               "uploading constants");
    hip_.check(hip_.hipStreamSynchronize(launch.stream), "uploading constants");
    used_ += values.size();
    by_bytes_.emplace(bytes, slot);
    return slot;
  }

 private:
  /// A model has one nested offset for each of its layers.
  static constexpr uint64_t kCapacity = 65536;

  const Hip& hip_;
  std::mutex mutex_;
  std::optional<DeviceBuffer> memory_;
  uint64_t used_ = 0;
  std::map<std::string, const float*, std::less<>> by_bytes_;
};

struct Operands {
  void* values;
  uint8_t* packed;
  float* absmax;
};

Operands operands_at(const Problem& problem, int64_t start) {
  const rocd_convert_4bit_problem& p = problem.as.convert_4bit;
  return {static_cast<char*>(p.values.data) + start * type_bytes(problem.type),
          static_cast<uint8_t*>(p.weights.packed.data) + start / 2,
          static_cast<float*>(p.weights.absmax.data) + start / p.weights.blocksize};
}

class BitsandbytesKernels final : public Kernels {
 public:
  BitsandbytesKernels(const Hip& hip, void* library, const Release& release)
      : hip_(hip), library_(library), constants_(hip) {
    for (const auto& [type, type_name] : kTypeNames) {
      for (const auto& [format, format_name] : kFormatNames) {
        bind_symbol(library, text("cdequantize_blockwise_{}_{}", type_name, format_name),
                    dequantize_[type][format]);
      }
    }
    if (release.product == Product::kFused) {
      bind_symbol(library, "cgemm_4bit_fp32", matmul_);
    } else {
      bind_symbol(library, "cgemm_4bit_inference_naive_fp32", matrix_vector_);
    }
  }

  uint64_t workspace_bytes(const Problem& problem, const Launch&) override {
    if (problem.op != ROCD_OP_DEQUANTIZE_4BIT) return 0;
    const rocd_packed_4bit& weights = problem.as.convert_4bit.weights;
    if (overreading_tail(weights.count, weights.blocksize).count == 0) return 0;
    return kTile / kSmallestBlock * sizeof(float);
  }

  void prepare(const Problem& problem, const Launch& launch) override {
    enter(launch);
    if (problem.op == ROCD_OP_MATMUL_4BIT) constants_for(problem.as.matmul_4bit.weights, launch);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    enter(launch);
    if (problem.op == ROCD_OP_DEQUANTIZE_4BIT) return dequantize(problem, launch);
    multiply(problem.as.matmul_4bit, launch);
  }

 private:
  void enter(const Launch& launch) {
    decline_if_error_pending(hip_, kVendor);
    check_stream(launch.stream);
    if (code_loaded_.load(std::memory_order_acquire)) return;
    if (is_capturing(launch)) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and bitsandbytes has not loaded its kernels; call "
           "rocd_prepare before the capture");
    }
    load_code();
    code_loaded_.store(true, std::memory_order_release);
  }

  void check_stream(void* stream) const {
    int capture = 0;
    const HipError error = hip_.hipStreamIsCapturing(stream, &capture);
    if (error == hip::kSuccess && capture != kCaptureInvalidated) return;
    hip_.hipGetLastError();
    throw Declined(
        {"stream_unusable",
         text("a launch on {} stream would fail ({}), and bitsandbytes would exit",
              stream == nullptr ? "the null" : "this",
              error == hip::kSuccess ? "its capture is invalid" : hip_.hipGetErrorName(error)),
         {}});
  }

  /// HIP loads device code at the first launch, which can fail though the arch is there: on a newer
  /// bundle or code object format, say. Asking about a kernel loads it with a status to look at.
  void load_code() const {
    using GetAttributes = HipError(void* attributes, const void* kernel);
    auto* ask = reinterpret_cast<GetAttributes*>(find_symbol(library_, "hipFuncGetAttributes"));
    for (const char* name : kSampleKernels) {
      const void* kernel = find_symbol(library_, name);
      if (ask == nullptr || kernel == nullptr) continue;
      std::max_align_t attributes[16];
      if (const HipError error = ask(attributes, kernel); error != hip::kSuccess) {
        hip_.hipGetLastError();
        throw Declined({"code_not_loadable",
                        text("HIP {} cannot load its kernels: {}", hip_.version().str(),
                             hip_.hipGetErrorName(error)),
                        "Install a bitsandbytes built for this HIP version and GPU"});
      }
    }
  }

  void dequantize(const Problem& problem, const Launch& launch) const {
    const rocd_packed_4bit& weights = problem.as.convert_4bit.weights;
    const auto run = [&](const Operands& at, int count) {
      dequantize_[problem.type][weights.format](nullptr, at.packed, at.absmax, at.values,
                                                static_cast<int>(weights.blocksize), count,
                                                launch.stream);
    };
    const Chunk tail = overreading_tail(weights.count, weights.blocksize);
    for (int64_t index = 0; index < chunk_count(tail.start); ++index) {
      const Chunk chunk = chunk_at(tail.start, index);
      run(operands_at(problem, chunk.start), chunk.count);
    }
    if (tail.count == 0) return;
    const Operands at = operands_at(problem, tail.start);
    const int64_t scales = ceil_div(tail.count, weights.blocksize);
    hip_.hipMemcpyAsync(launch.workspace, at.absmax, scales * sizeof(float),
                        hip::kCopyDeviceToDevice, launch.stream);
    check_launch(hip_, "copying the last scales");
    run({at.values, at.packed, static_cast<float*>(launch.workspace)}, tail.count);
  }

  /// The code values for the matrix-vector product, or the nested offset for the fused one.
  const float* constants_for(const rocd_packed_4bit& weights, const Launch& launch) {
    if (matmul_ == nullptr) {
      return constants_.find_or_upload(codebook_of(weights.format).values, launch);
    }
    if (weights.nested_blocksize == 0) return nullptr;
    return constants_.find_or_upload({&weights.nested_offset, 1}, launch);
  }

  void multiply(const rocd_matmul_4bit_problem& p, const Launch& launch) {
    const rocd_packed_4bit& w = p.weights;
    const float* constants = constants_for(w, launch);
    const auto* packed = static_cast<const uint8_t*>(w.packed.data);
    const auto n = static_cast<int>(p.n);
    const auto k = static_cast<int>(p.k);
    const auto blocksize = static_cast<int>(w.blocksize);
    if (matmul_ == nullptr) {
      matrix_vector_(n, 1, k, p.x.data, packed, static_cast<const float*>(w.absmax.data), constants,
                     p.out.data, n, k / 2, n, blocksize, launch.stream);
      return;
    }
    const bool nested = w.nested_blocksize != 0;
    matmul_(p.x.data, packed, static_cast<const float*>((nested ? w.nested_absmax : w.absmax).data),
            static_cast<const uint8_t*>(nested ? w.absmax.data : nullptr),
            static_cast<const float*>(w.nested_map.data), constants, p.out.data, p.bias.data,
            static_cast<int>(p.m), n, k, blocksize, w.format == ROCD_FORMAT_NF4 ? kNf4 : kFp4,
            launch.stream);
    // This one does not look for errors itself.
    check_launch(hip_, kVendor);
  }

  const Hip& hip_;
  void* library_;
  DeviceConstants constants_;
  std::atomic<bool> code_loaded_ = false;
  // By type and format.
  Dequantize* dequantize_[ROCD_TYPE_BF16 + 1][ROCD_FORMAT_FP4 + 1] = {};
  MatrixVector* matrix_vector_ = nullptr;
  Matmul* matmul_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file,
                                      const Release& release) {
  const Hip& hip = loader.hip();
  return std::make_unique<BitsandbytesKernels>(hip, loader.load(file), release);
}

}  // namespace rocd::impl::bitsandbytes
