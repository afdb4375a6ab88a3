// Calls with nothing forced, on whatever libraries and GPUs the machine has.
#include <future>

#include "kernels/gpu/fixture.hpp"
#include "kernels/operations/target.hpp"
#include "support/json.hpp"

namespace rocd::suite {
namespace {

class Dispatch : public OnGpu {
 protected:
  [[nodiscard]] std::string first_choice(const Gemm& gemm) const {
    const std::string json = context_.explain(gemm, {.stream = stream_.get()});
    return impl::parse_json(json, "the explanation")["chosen"]["provider"];
  }
};

GemmSpec linear_layer(Type type) {
  return {.type = type,
          .m = 24,
          .n = 40,
          .k = 32,
          .beta = 1,
          .c = Addend::separate,
          .shape_c = Shape{40},
          .layout_b = Layout::transposed};
}

TEST_F(Dispatch, ALinearLayersBiasDoesNotChangeItsProviderEvenInAGraph) {
  const CallOptions unforced = {.stream = stream_.get()};
  for (const Type type : {Type::f16, Type::bf16}) {
    const auto trial = make_trial(linear_layer(type), 1);
    Placements placements = place(*trial);
    Gemm gemm = std::get<Gemm>(trial->operation());
    const std::string provider = context_.run(gemm, unforced);
    expect_results(*trial, placements);
    EXPECT_EQ(provider, first_choice({.a = gemm.a, .b = gemm.b, .out = gemm.out}));

    placements = place(*trial);
    gemm = std::get<Gemm>(trial->operation());
    const Graph graph(stream_.get(), [&] { EXPECT_EQ(context_.run(gemm, unforced), provider); });
    expect_results(*trial, placements, false);
    graph.launch();
    expect_results(*trial, placements);
    std::printf("%s served a linear layer with a bias, in %s\n", provider.c_str(),
                type == Type::f16 ? "f16" : "bf16");
  }
}

TEST_F(Dispatch, TwoThreadsCallAtOnceOnTwoGpusIfThereAre) {
  const auto gpus = static_cast<int>(Context().devices().size()) - 1;
  const auto work = [gpus](int thread) {
    Target target(gpu(thread % gpus), "builtin-gpu", "");
    std::string faults;
    for (uint64_t seed = thread; seed < 6; seed += 2) {
      faults += target.fault(*make_trial(linear_layer(Type::f16), seed));
      faults += target.fault(*make_trial(AttentionSpec{.seq_q = 1, .seq_k = 300}, seed));
    }
    return faults;
  };
  std::future<std::string> other = std::async(std::launch::async, work, 1);
  EXPECT_EQ(work(0), "");
  EXPECT_EQ(other.get(), "");
  std::printf("two threads ran on %s\n", gpus > 1 ? "two GPUs" : "one GPU");
}

}  // namespace
}  // namespace rocd::suite
