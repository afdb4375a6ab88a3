// One test for each entry point but those in weights_test.cpp. Sizes come from the kernel's own
// shape, as two tiles and a tail along every axis, and the trace shows that this kernel took them.
#include <gmock/gmock.h>

#include "kernels/gpu/fixture.hpp"
#include "ops/call.hpp"
#include "providers/blas_common/addend.hpp"

namespace rocd::impl::gpu {
// GoogleTest looks this up by name.
void PrintTo(const EntryPoint& entry, std::ostream* out) { *out << entry.name; }
}  // namespace rocd::impl::gpu

namespace rocd::suite {
namespace {

using kernels::Kernel;
using testing::ElementsAre;

constexpr Type kTypeOf[] = {Type::f64, Type::f32, Type::f16, Type::bf16};

class EntryPoints : public OnGpu, public testing::WithParamInterface<kernels::EntryPoint> {
 protected:
  [[nodiscard]] bool is_general() const { return row_of(kernel_).is_general; }

  /// A general kernel is given only calls that need it.
  void verify_attention(AttentionSpec spec) {
    spec.type = type();
    spec.alibi = is_general();
    verify(spec);
    const bool has_map = spec.mask != Mask::none || spec.bias != Bias::none;
    const auto is_map = [](const Launched& step) { return step.kernel.ends_with("_map"); };
    EXPECT_EQ(std::erase_if(launched_, is_map), has_map ? 1 : 0);
  }

  void attention() {
    const kernels::AttentionShape shape =
        kernels::attention_shape(kernel_, GetParam().type, target_);
    const int64_t dim_v = std::min(shape.head, kernels::kLatentValues);
    // Two heads share each KV head, so a query is two rows.
    AttentionSpec spec = {.heads_q = 2,
                          .seq_q = shape.rows() + 3,
                          .seq_k = 2 * shape.keys + 7,
                          .dim = shape.head,
                          .dim_v = dim_v,
                          .latent = kernel_ == Kernel::kLatent};
    verify_attention(spec);
    expect_alone({3, 1, 1});

    // Every option at once, on a head that needs padding.
    spec.batch = 2;
    spec.dim -= 8;
    spec.dim_v = dim_v - 8;
    spec.latent = false;
    spec.causal = ROCD_CAUSAL_BOTTOM_RIGHT;
    spec.window_left = shape.keys + 5;
    spec.lengths_q = {spec.seq_q, 1};
    spec.lengths_k = {spec.seq_k, 9};
    spec.cached = spec.sinks = true;
    spec.page_size = 12;
    spec.softcap = 2;
    spec.v_scale = 0.5F;
    if (is_general()) {
      spec.bias = Bias::hiding;
      spec.mask = Mask::scattered;
      spec.kv_type = Type::e4m3;
    }
    verify_attention(spec);
    expect_alone({3, 1, 2});

    // Three splits of several tiles each, the last with a tail.
    spec = {.heads_q = 4, .seq_q = 1, .seq_k = 3 * 128 + 9, .dim = shape.head, .dim_v = dim_v};
    if (row_of(kernel_).rows == kernels::Rows::kMany) spec.seq_q = 24;
    if (is_general()) spec.mask = Mask::documents;
    verify_attention(spec);
    EXPECT_THAT(launched_names(), ElementsAre(GetParam().name, "rocd_attention_combine"));

    if (shape.dropout) {
      verify_attention(
          {.heads_q = 2, .seq_q = 19, .seq_k = 2 * 128 + 9, .dim = shape.head, .dropout = 0.25F});
      EXPECT_THAT(launched_names(), ElementsAre(GetParam().name, "rocd_attention_combine"));
    }

    if (!shape.any_head) return;
    // Rows that are not whole packs keep it from the latent kernel.
    verify_attention({.seq_q = 19,
                      .seq_k = 2 * shape.keys + 7,
                      .dim = 2 * shape.head + 9,
                      .dim_v = 2 * shape.head - 8});
    expect_alone({2, 1, 1});
    verify_attention(
        {.seq_q = 19, .seq_k = 2 * shape.keys + 7, .dim = 2 * shape.head + 8, .dim_v = 520});
    expect_alone({512 / shape.head + 1, 1, 1});
  }

  void mask_map() {
    const bool backward = kernel_ == Kernel::kBackwardMap;
    AttentionSpec spec = {.batch = 2,
                          .heads_q = 4,
                          .heads_k = 2,
                          .seq_q = 129,
                          .seq_k = kernels::kPlainThreads + 3,
                          .dim = 8,
                          .backward = backward,
                          .mask = Mask::scattered};
    const auto grid = [&] {
      verify(spec);
      EXPECT_EQ(launched_names().at(backward ? 1 : 0), GetParam().name);
      return std::to_array(launched_[backward ? 1 : 0].grid);
    };
    EXPECT_THAT(grid(), ElementsAre(2, testing::Gt(1), 2 * 2));
    // What is broadcast is read once.
    spec.seq_q = 33;
    spec.mask = Mask::padding;
    EXPECT_THAT(grid(), ElementsAre(2, 1, 2));
  }

  void backward_sinks() {
    verify(AttentionSpec{.batch = 2,
                         .heads_q = 3,
                         .dim = 8,
                         .lengths_q = {kernels::kPlainThreads + 3, 2},
                         .lengths_k = {3, 5},
                         .sinks = true,
                         .backward = true});
    EXPECT_EQ(launched_names().back(), GetParam().name);
    EXPECT_THAT(launched_.back().grid, ElementsAre(3, 1, 1));
  }

  void combine() {
    for (const Type each : {Type::f32, Type::f16, Type::bf16}) {
      verify(AttentionSpec{.type = each,
                           .heads_q = 3,
                           .seq_q = 3,
                           .seq_k = 300,
                           .dim = 8,
                           .dim_v = 2 * kernels::kCombineThreads + 3,
                           .sinks = true});
      EXPECT_EQ(launched_names().back(), GetParam().name);
    }
  }

  void backward() {
    const kernels::BackwardShape shape = kernels::backward_shape(kernel_, GetParam().type, target_);
    const int64_t own = 2 * shape.rows() + 3;
    const int64_t swept = 2 * shape.swept + 7;
    const auto expect_grid = [&](const std::array<int64_t, 3>& grid) {
      ASSERT_EQ(launched_names().at(1), GetParam().name);
      EXPECT_THAT(launched_[1].grid, testing::ElementsAreArray(grid));
    };
    const int64_t few_tiles = (swept - 1) / shape.rows() + 1;

    // Three tiles of dk and of dv.
    verify_attention({.seq_q = swept,
                      .seq_k = own,
                      .dim = shape.head,
                      .backward = true,
                      .mask = is_general() ? Mask::documents : Mask::none});
    expect_grid({3 + 3 + few_tiles, 1, 1});

    // Three of dq for each head, with every option at once, on heads that need padding.
    verify_attention({.batch = 2,
                      .heads_q = 2,
                      .dim = shape.head - 8,
                      .dim_v = 24,
                      .window_left = 2 * shape.rows() - shape.swept,
                      .window_right = 5,
                      .bias = is_general() ? Bias::hiding : Bias::none,
                      .lengths_q = {2, own},
                      .lengths_k = {9, swept},
                      .softcap = is_general() ? 2.0F : 0.0F,
                      .sinks = true,
                      .dropout = 0.25F,
                      .backward = true,
                      .mask = is_general() ? Mask::scattered : Mask::none});
    const int64_t parts = 2 * own >= 2 * 256 ? 2 : 1;
    expect_grid({2 * parts * few_tiles + 3 + 3, 1, 2});

    // Two heads in one sweep, and where the kernel takes them, wider than it is.
    const bool wide = shape.head == 256 || type() == Type::f32;
    verify_attention({.heads_q = 2,
                      .seq_q = shape.swept + 3,
                      .seq_k = 19,
                      .dim = wide ? shape.head + 8 : shape.head,
                      .dim_v = wide ? 2 * shape.head - 8 : shape.head,
                      .backward = true});
    expect_grid({(1 + 1 + 2 * ((shape.swept + 2) / shape.rows() + 1)) * (wide ? 2 : 1), 1, 1});
  }

  void backward_setup() {
    for (const Type each : {Type::f32, Type::f16, Type::bf16}) {
      verify(AttentionSpec{.type = each,
                           .batch = 2,
                           .heads_q = 2,
                           .seq_q = 2 * kernels::kSetupRows + 3,
                           .seq_k = 5,
                           .dim = 3,
                           .dim_v = 131,
                           .layout = each == Type::f16 ? Layout::dense : Layout::transposed,
                           .backward = true});
      ASSERT_EQ(launched_names().front(), GetParam().name);
      EXPECT_THAT(launched_[0].grid, ElementsAre(3, 2 + 1, 2));
    }
  }

  void large_rows() {
    const int64_t many = kernels::kPlainThreads + 3;
    const bool by_key = kernel_ == Kernel::kLargeKeys;
    verify(AttentionSpec{.type = by_key ? Type::bf16 : Type::f32,
                         .heads_q = 2,
                         .seq_q = by_key ? 5 : many,
                         .seq_k = by_key ? many : 5,
                         .dim = 19,
                         .dim_v = 5,
                         .q_factor = 1e9,
                         .layout = Layout::transposed,
                         .dropout = 0.25F,
                         .backward = true});
    const Launched& pass = launched_.end()[by_key ? -1 : -2];
    EXPECT_EQ(pass.kernel, GetParam().name);
    EXPECT_THAT(pass.grid, ElementsAre(2, by_key ? 1 : 2, 1));
  }

  void backward_combine() {
    // Five heads in parts of three and two.
    for (const Type each : {Type::f32, Type::f16, Type::bf16}) {
      const int64_t heads_k = each == Type::f16 ? 2 : 1;
      verify(AttentionSpec{.type = each,
                           .batch = 2,
                           .heads_q = 5 * heads_k,
                           .heads_k = heads_k,
                           .dim = 5,
                           .dim_v = 27,
                           .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
                           .lengths_q = {3, 110},
                           .lengths_k = {4, 20},
                           .layout = Layout::bshd,
                           .backward = true});
      ASSERT_EQ(launched_names().at(2), GetParam().name);
      EXPECT_THAT(launched_[2].grid, ElementsAre(3, heads_k, 2));
    }
  }

  void gemm() {
    GemmSpec spec = {.type = type(), .m = 2 * tile_.m + 8, .n = 2 * tile_.n + 5, .k = depth(2) + 3};
    for (const auto& [a, b] : {std::pair{Layout::dense, Layout::dense},
                               std::pair{Layout::transposed, Layout::transposed}}) {
      spec.layout_a = a;
      spec.layout_b = b;
      verify(spec);
      expect_alone({9, 1, 1});
      // A last step that is short, but of whole 16-byte loads.
      verify(GemmSpec{
          .type = type(), .m = 8, .n = 72, .k = depth(1) + 8, .layout_a = a, .layout_b = b});
      spec.beta = -0.5;
      spec.c = Addend::out_itself;
    }
    verify(GemmSpec{.type = type(), .m = tile_.m / 2, .n = 67, .k = depth(16) + 3});
    EXPECT_THAT(launched_names(), ElementsAre(GetParam().name, "rocd_gemm_reduce"));
  }

  void reduce() {
    for (const Type each : kTypeOf) {
      verify(GemmSpec{
          .type = each, .m = 9, .n = 59, .k = 1030, .alpha = 2, .beta = 3, .c = Addend::separate});
      ASSERT_EQ(launched_names().back(), GetParam().name);
      EXPECT_EQ(launched_.back().grid[0], 3);
    }
  }

  template <class Spec>
  void convert() {
    int turn = 0;
    for (int64_t blocksize = 32; blocksize <= 4096; blocksize *= 2) {
      for (const Format format : {Format::nf4, Format::fp4}) {
        ++turn;
        verify(Spec{.type = kTypeOf[1 + turn % 3],
                    .weights = {format, blocksize, turn % 4 < 2 ? 0 : 4},
                    .shape = {2 * kernels::kConvertValues + 37}});
        expect_alone({3, 1, 1});
      }
    }
  }

  void matvec() {
    const int rows = kernels::kPlainThreads / target_.wave * kernels::kMatvecRows;
    for (const WeightsSpec& weights : {WeightsSpec{}, WeightsSpec{Format::fp4, 128, 16}}) {
      verify(Matmul4bitSpec{.type = type(),
                            .weights = weights,
                            .n = 2 * rows + 3,
                            .k = (2 * target_.wave + 1) * kernels::kCodeRun,
                            .bias = true});
      expect_alone({3, 1, 1});
    }
  }

  void matmul() {
    Matmul4bitSpec spec = {.type = type(),
                           .rows = {2 * tile_.m + 8},
                           .n = 2 * tile_.n + 5,
                           .k = depth(2) + kernels::kCodeRun,
                           .bias = true};
    verify(spec);
    expect_alone({9, 1, 1});

    // Split, and then with rows that do not start on a run of codes.
    spec = {.type = type(), .weights = {Format::fp4, 32, 8}, .rows = {tile_.m / 2}, .n = 9};
    spec.k = depth(16) + kernels::kCodeRun;
    verify(spec);
    EXPECT_THAT(launched_names(), ElementsAre(GetParam().name, "rocd_gemm_reduce"));
    spec.k = depth(2) + 3;
    if (row_of(kernel_).rows != kernels::Rows::kMany) return;
    spec.rows = {tile_.m - 1};
    verify(spec);
    expect_alone({1, 1, 1});
  }

  /// Only the vendors' adapters launch it. With alpha 0 and beta 1, a product is such a copy.
  void copy_matrix() {
    const impl::Hip hip(hip_library());
    const std::string path = chosen_code_object();
    void* kernel = impl::blas::load_copy_kernel(
        hip, {.path = path, .elf = std::make_shared<impl::ElfFile>(path)});
    for (const Type type : {Type::f16, Type::f32, Type::f64}) {
      for (const Layout layout : {Layout::padded, Layout::transposed}) {
        for (const Shape& shape : {Shape{75}, Shape{61, 1}, Shape{3, 61, 75}}) {
          const auto trial = make_trial(GemmSpec{.type = type,
                                                 .m = 61,
                                                 .n = 75,
                                                 .k = 1,
                                                 .alpha = 0,
                                                 .beta = 1,
                                                 .c = Addend::separate,
                                                 .batch = {2, 3},
                                                 .shape_c = shape,
                                                 .layout_out = layout},
                                        1);
          const Placements placements = place(*trial);
          const Gemm gemm = std::get<Gemm>(trial->operation());
          const rocd_tensor a = gemm.a.c(), b = gemm.b.c(), c = gemm.c.c(), out = gemm.out.c();
          const rocd_gemm_args args = {
              .struct_size = sizeof args, .a = &a, .b = &b, .c = &c, .out = &out, .beta = 1};
          impl::blas::copy_c_to_out(hip, kernel,
                                    impl::Call(ROCD_OP_GEMM, &args, impl::Purpose::kRun).problem,
                                    stream_.get());
          expect_results(*trial, placements);
        }
      }
    }
  }

  const Kernel kernel_ = GetParam().kernel;

 private:
  [[nodiscard]] static Type type() { return kTypeOf[GetParam().type]; }
  [[nodiscard]] int64_t depth(int tiles) const { return int64_t{tiles} * tile_.depth; }

  void expect_alone(const std::array<int64_t, 3>& grid) {
    ASSERT_THAT(launched_names(), ElementsAre(GetParam().name));
    EXPECT_THAT(launched_[0].grid, testing::ElementsAreArray(grid));
  }

  const kernels::Target target_ = chosen_target();
  const kernels::ProductShape tile_ = kernels::gemm_shape(
      kernel_, GetParam().type == kernels::kAnyType ? ROCD_TYPE_F32 : GetParam().type, target_);
};

TEST_P(EntryPoints, MatchTheReferenceAcrossTilesAndTails) {
  if (row_of(kernel_).op == ROCD_OP_ATTENTION_FORWARD) return attention();
  if (row_of(kernel_).op == ROCD_OP_ATTENTION_BACKWARD) return backward();
  switch (kernel_) {
    case Kernel::kAttentionMap:
    case Kernel::kBackwardMap:
      return mask_map();
    case Kernel::kAttentionCombine:
      return combine();
    case Kernel::kBackwardSetup:
      return backward_setup();
    case Kernel::kBackwardSinks:
      return backward_sinks();
    case Kernel::kBackwardCombine:
      return backward_combine();
    case Kernel::kLargeQueries:
    case Kernel::kLargeKeys:
      return large_rows();
    case Kernel::kGemm:
    case Kernel::kGemmSkinny:
      return gemm();
    case Kernel::kGemmReduce:
      return reduce();
    case Kernel::kCopyMatrix:
      return copy_matrix();
    case Kernel::kQuantize:
      return convert<QuantizeSpec>();
    case Kernel::kDequantize:
      return convert<DequantizeSpec>();
    case Kernel::kMatvec4Bit:
      return matvec();
    case Kernel::kMatmul4Bit:
    case Kernel::kMatmul4BitSkinny:
      return matmul();
    default:
      FAIL() << "it has no test";
  }
}

std::vector<kernels::EntryPoint> own_entry_points() {
  std::vector<kernels::EntryPoint> entries;
  for (const kernels::EntryPoint& entry : kernels::kEntryPoints) {
    if (row_of(entry.kernel).module != kernels::Module::weights) entries.push_back(entry);
  }
  return entries;
}

INSTANTIATE_TEST_SUITE_P(Every, EntryPoints, testing::ValuesIn(own_entry_points()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace rocd::suite
