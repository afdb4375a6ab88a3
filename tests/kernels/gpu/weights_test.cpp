// Each kernel for checkpoints' weights, with the trace showing that it took the call.
#include <gmock/gmock.h>

#include <cmath>

#include "kernels/gpu/fixture.hpp"
#include "kernels/operations/weights_trial.hpp"

namespace rocd::suite {
namespace {

using kernels::Kernel;
using testing::ElementsAre;
using testing::HasSubstr;

class QuantizedKernels : public OnGpu, public testing::WithParamInterface<rocd_type> {
 protected:
  [[nodiscard]] static Type type() { return static_cast<Type>(GetParam()); }
  [[nodiscard]] static std::string named(const char* stem) {
    return std::string(stem) + "_" + impl::kDataTypes[GetParam()].name;
  }
  [[nodiscard]] static kernels::ProductShape shape(Kernel kernel) {
    return kernels::quantized_shape(kernel, GetParam(), chosen_target());
  }

  /// Tiles and a tail along every axis, and then each other kind of code.
  void verify_tiles(Kernel kernel, int64_t m, const std::string& name) {
    const kernels::ProductShape tile = shape(kernel);
    verify(ProductSpec{
        .type = type(),
        .weights = {.format = "awq", .n = tile.n + 5, .k = 2 * tile.depth + 16, .group_size = 16},
        .m = m,
        .bias = true});
    ASSERT_THAT(launched_names(), ElementsAre(name));
    EXPECT_THAT(launched_[0].grid, ElementsAre(2, (m + tile.m - 1) / tile.m, 1));
    for (const std::string_view format : {"q5_1", "q8_0", "mxfp4", "fp8", "dense"}) {
      verify(ProductSpec{.type = type(),
                         .weights = {.format = format, .n = 19, .k = 64},
                         .m = std::min<int64_t>(m, 49)});
      EXPECT_THAT(launched_names(), ElementsAre(name));
    }
  }
};

TEST_P(QuantizedKernels, OneRow) {
  verify_tiles(Kernel::kQuantizedRow, 1, named("rocd_quantized_row"));
}

TEST_P(QuantizedKernels, FewRows) {
  verify_tiles(Kernel::kQuantizedSkinny, 19, named("rocd_quantized_skinny"));
  verify(ProductSpec{.type = type(),
                     .weights = {.format = "q4_k", .n = 9, .k = 4096 + 256},
                     .m = 2,
                     .bias = true});
  EXPECT_THAT(launched_names(),
              ElementsAre(named("rocd_quantized_skinny"), "rocd_quantized_reduce"));
}

TEST_P(QuantizedKernels, ManyRows) {
  verify_tiles(Kernel::kQuantizedSquare, 131, named("rocd_matmul_quantized"));
}

TEST_P(QuantizedKernels, PairsAreGroupedOnlyOnceExpertsRepeat) {
  ProductSpec spec{.type = type(),
                   .weights = {.format = "mxfp4", .k = 32, .experts = 8},
                   .m = 2,
                   .picks = 2,
                   .bias = true};
  verify(spec);
  EXPECT_THAT(launched_names(), ElementsAre(named("rocd_quantized_row")));
  spec.m = 23;
  verify(spec);
  EXPECT_THAT(launched_names(), ElementsAre("rocd_route_pairs", named("rocd_quantized_skinny")));
  spec.m = 150;
  spec.weights.experts = 2;
  verify(spec);
  EXPECT_THAT(launched_names(), ElementsAre("rocd_route_pairs", named("rocd_matmul_quantized")));
}

INSTANTIATE_TEST_SUITE_P(Every, QuantizedKernels,
                         testing::Values(ROCD_TYPE_F32, ROCD_TYPE_F16, ROCD_TYPE_BF16));

class WeightsOnGpu : public OnGpu {
 protected:
  /// Replaces the start of a placed tensor's contents.
  template <class T>
  void overwrite(const Tensor& tensor, const std::vector<T>& values) {
    check(rocd_copy(context_.get(), tensor.c().data, kGpu, values.data(), cpu,
                    values.size() * sizeof(T), stream_.get()));
    stream_.synchronize();
  }
};

TEST_F(WeightsOnGpu, ACheckpointIsImportedAndXIsGatheredOnTheWay) {
  verify(
      ProductSpec{.weights = {.format = "gptq", .k = 300, .group_index = true, .imported = false}});
  EXPECT_THAT(launched_names(), ElementsAre("rocd_order_columns", "rocd_import_tiles",
                                            "rocd_gather_rows", "rocd_quantized_row_bf16"));
}

TEST_F(WeightsOnGpu, DenseWeightsAreReadWhereTheyAre) {
  const auto trial = make_trial(
      ProductSpec{.weights = {.format = "dense", .layout = Layout::padded, .imported = false}}, 1);
  const Placements placements = place(*trial);
  EXPECT_EQ(prepare(*trial), 0);
}

TEST_F(WeightsOnGpu, OneGraphFollowsTheExpertsAsTheyChange) {
  ProductSpec spec{.weights = {.format = "mxfp4", .k = 64, .experts = 3}, .m = 20, .picks = 2};
  spec.expert = [](int64_t) { return 0; };
  const auto captured = make_trial(spec, 1);
  const Placements placements = place(*captured);
  prepare(*captured);
  const Graph graph(stream_.get(), [&] { run(*captured); });

  std::vector<int32_t> picked(40);
  for (int32_t i = 0; i < 40; ++i) picked[i] = i * 7 % 4 - 1;
  spec.expert = [&](int64_t i) { return picked[i]; };
  overwrite(std::get<MatmulQuantized>(captured->operation()).experts, picked);
  graph.launch();
  const auto changed = make_trial(spec, 1);
  expect_results(*changed, placements);
}

TEST_F(WeightsOnGpu, AnExpertOutOfRangeGivesNaN) {
  for (const int64_t m : {1, 20, 200}) {
    const auto trial = make_trial(
        ProductSpec{
            .type = Type::f32, .weights = {.n = 3, .k = 32, .experts = 2}, .m = m, .picks = 3},
        1);
    const Placements placements = place(*trial);
    const auto call = std::get<MatmulQuantized>(trial->operation());
    overwrite<int32_t>(call.experts, {INT32_MAX, 1, -2});
    run(*trial);
    float out[9] = {};
    check(rocd_copy(context_.get(), out, cpu, call.out.c().data, kGpu, sizeof out, stream_.get()));
    stream_.synchronize();
    for (int i = 0; i < 9; ++i)
      EXPECT_EQ(std::isnan(out[i]), i / 3 != 1) << i << " of " << m << " rows";
  }
}

TEST_F(WeightsOnGpu, ABadGroupIndexIsRefusedBeforeAnyLaunch) {
  const auto trial = make_trial(ImportSpec{{.format = "gptq", .k = 64, .group_index = true}}, 1);
  const Placements placements = place(*trial);
  overwrite<int32_t>(std::get<ImportWeights>(trial->operation()).weights.group_index, {2});
  EXPECT_THAT([&] { run(*trial); }, testing::ThrowsMessage<Error>(
                                        HasSubstr("group_index[0] is 2, but there are 2 groups")));
  EXPECT_THAT(launched_names(), ElementsAre());
}

}  // namespace
}  // namespace rocd::suite
