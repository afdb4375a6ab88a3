#include "providers/blas_common/dequantized.hpp"

#include <algorithm>
#include <atomic>

#include "providers/builtin_code.hpp"
#include "providers/hip_guards.hpp"

namespace rocd::impl::blas {
namespace {

/// Whole tiles of any vendor's kernel, and small enough to stay in a large GPU's last cache.
class Pieces {
 public:
  explicit Pieces(const Problem& problem)
      : problem_(problem), p_(problem.as.matmul_quantized), n_(p_.weights.n) {
    constexpr int64_t kMostBytes = 64 << 20, kUnit = 256, kMostRows = 1 << 18;
    const int64_t row_bytes = p_.weights.k * type_bytes(problem.type);
    const int64_t most = std::clamp(kMostBytes / row_bytes / kUnit * kUnit, kUnit, kMostRows);
    height_ = std::min(n_, round_up(ceil_div(n_, ceil_div(n_, most)), kUnit));
    bytes_ = round_up(height_ * row_bytes, ROCD_WORKSPACE_ALIGNMENT);
  }

  [[nodiscard]] int64_t count() const { return ceil_div(n_, height_); }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] int64_t first_row(int64_t index) const { return index * height_; }

  /// With the piece at `dense`.
  [[nodiscard]] Problem gemm(int64_t index, void* dense) const {
    const int64_t first = first_row(index), k = p_.weights.k;
    const auto from_first = [&](const rocd_view& view) -> rocd_view {
      if (view.data == nullptr) return {};
      return {static_cast<char*>(view.data) + first * view.stride[3] * type_bytes(problem_.type),
              {0, 0, view.stride[1], view.stride[3]}};
    };
    Problem piece{sizeof piece, ROCD_OP_GEMM, problem_.type,
                  problem_.features & ROCD_FEATURE_DETERMINISTIC};
    piece.as.gemm = {.batch = {1, 1},
                     .m = p_.m,
                     .n = std::min(height_, n_ - first),
                     .k = k,
                     .alpha = 1,
                     .beta = p_.bias.data != nullptr ? 1.0 : 0.0,
                     .a = {p_.x.data, {0, 0, p_.x.stride[1], p_.x.stride[3]}},
                     .b = {dense, {0, 0, 1, k}},
                     .c = from_first(p_.bias),
                     .out = from_first(p_.out)};
    return piece;
  }

  /// The two shapes that the pieces have, with a stand-in for the workspace's address.
  [[nodiscard]] std::array<Problem, 2> samples() const {
    void* aligned = reinterpret_cast<void*>(uintptr_t{ROCD_WORKSPACE_ALIGNMENT});
    return {gemm(0, aligned), gemm(count() - 1, aligned)};
  }

 private:
  const Problem& problem_;
  const rocd_matmul_quantized_problem& p_;
  int64_t n_, height_, bytes_;
};

class Dequantizing final : public Kernels {
 public:
  Dequantizing(std::unique_ptr<Kernels> gemm, const Hip& hip, const std::optional<FoundFile>& code)
      : gemm_(std::move(gemm)), hip_(hip), code_(code) {}

  uint64_t workspace_bytes(const Problem& problem, const Launch& launch) override {
    if (problem.op == ROCD_OP_GEMM) return gemm_->workspace_bytes(problem, launch);
    const Pieces pieces(problem);
    const auto [first, last] = pieces.samples();
    return pieces.bytes() +
           std::max(gemm_->workspace_bytes(first, launch), gemm_->workspace_bytes(last, launch));
  }

  void prepare(const Problem& problem, const Launch& launch) override {
    if (problem.op == ROCD_OP_GEMM) return gemm_->prepare(problem, launch);
    decoder();
    for (const Problem& piece : Pieces(problem).samples()) gemm_->prepare(piece, launch);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    if (problem.op == ROCD_OP_GEMM) return gemm_->launch(problem, launch);
    // An unprepared piece must be refused before any other has written.
    if ((launch.flags & ROCD_LAUNCH_CAPTURING) != 0) prepare(problem, launch);
    decline_if_error_pending(hip_, "the vendor's GEMM");
    const Pieces pieces(problem);
    Launch rest = launch;
    rest.workspace = static_cast<char*>(launch.workspace) + pieces.bytes();
    rest.workspace_bytes -= pieces.bytes();
    for (int64_t index = 0; index < pieces.count(); ++index) {
      const Problem piece = pieces.gemm(index, launch.workspace);
      try {
        decode(problem, pieces.first_row(index), piece.as.gemm.n, launch);
        gemm_->launch(piece, rest);
      } catch (const Declined& declined) {
        if (index == 0) throw;
        throw DeclinedLate(declined.reason());
      } catch (const std::exception& error) {
        if (index == 0) throw;
        fail(ROCD_LAUNCH_FAILED, "after {} of {} pieces: {}", index, pieces.count(), error.what());
      }
    }
  }

  void forget_stream(void* stream) override { gemm_->forget_stream(stream); }

 private:
  void* decoder() {
    if (decoder_ != nullptr) return decoder_;
    const RelaxedCapture relaxed(&hip_);
    const auto* entry =
        std::ranges::find(gpu::kEntryPoints, gpu::Kernel::kDecodeTiles, &gpu::EntryPoint::kernel);
    return decoder_ = builtin_kernel(hip_, code_.value(), *entry);
  }

  void decode(const Problem& problem, int64_t first_row, int64_t rows, const Launch& launch) {
    const rocd_weight_matrix& weights = problem.as.matmul_quantized.weights;
    gpu::WeightsArguments arguments = weights_arguments(weights, problem.type);
    const auto [x, y] =
        set_decoding(arguments, first_row, rows, {launch.workspace, {0, 0, weights.k, 1}});
    require_success(hip_,
                    hip_.launch(decoder(), {static_cast<unsigned>(x), static_cast<unsigned>(y), 1},
                                gpu::kPlainThreads, &arguments, sizeof arguments, launch.stream),
                    "launching rocd_decode_tiles");
  }

  std::unique_ptr<Kernels> gemm_;
  const Hip& hip_;
  const std::optional<FoundFile>& code_;
  std::atomic<void*> decoder_ = nullptr;
};

}  // namespace

bool supports_dequantized(const Candidate& library, const Problem& problem, bool has_builtin_code,
                          Why why) {
  constexpr int64_t kMostColumns = 1 << 17;
  const rocd_weight_matrix& weights = problem.as.matmul_quantized.weights;
  if (weights.imported == nullptr) {
    return why.decline("feature", "it takes imported weights only, and no dense ones");
  }
  if (weights.k == 0 || weights.k > kMostColumns) {
    return why.decline("size_limit", "K is {}; it takes from 1 to {}", weights.k, kMostColumns);
  }
  if (!has_builtin_code) {
    return why.decline(
        "no_kernels_for_arch",
        "W must first be decoded, and this GPU's built-in kernels are not installed");
  }
  const auto [first, last] = Pieces(problem).samples();
  return library.supports(first, why) && library.supports(last, why);
}

Rank rank_of_product(const Problem& problem, Rank usual) {
  // An estimate: a piece's trip through memory takes about as long as its product with so many.
  constexpr int64_t kLeastRows = 256;
  if (problem.op == ROCD_OP_GEMM || problem.as.matmul_quantized.m >= kLeastRows) return usual;
  return {usual.value - ROCD_RANK_VENDOR,
          "with under 256 rows, decoding W into memory costs more than a vendor's GEMM gains",
          /*is_lowered=*/true};
}

std::unique_ptr<Kernels> with_dequantizing(std::unique_ptr<Kernels> gemm, const Hip& hip,
                                           const std::optional<FoundFile>& code) {
  return std::make_unique<Dequantizing>(std::move(gemm), hip, code);
}

}  // namespace rocd::impl::blas
