// Tuning may pick any variant that a pack offers, also for a shape that it was not timed on.
#include <dlfcn.h>

#include <set>

#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/cpu/variant_provider.h"
#include "kernels/operations/attention_trial.hpp"
#include "kernels/operations/four_bit_trial.hpp"
#include "kernels/operations/gemm_trial.hpp"
#include "kernels/operations/weights_trial.hpp"
#include "support/json.hpp"

namespace rocd::suite {
namespace {

void* symbol_of(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return symbol;
}

class cpu_variants : public cpu_kernels {
 protected:
  // Returns how many different results the variants gave.
  template <class Spec>
  std::size_t expect_every_variant_right(const Spec& spec) {
    return results_of_variants(*make_trial(spec, 1)).size();
  }

 private:
  std::set<Bytes> results_of_variants(Trial& trial) {
    std::set<Bytes> results;
    for (forwarding_->variant = 1;; ++forwarding_->variant) {
      std::vector<Placement> placements;
      placements.reserve(trial.operands.size());
      for (Operand& operand : trial.operands) {
        placements.emplace_back(operand, context_, cpu, Guard::page_after);
      }
      std::visit([&](const auto& call) { forward(call); }, trial.operation());
      if (forwarding_->name == nullptr) break;
      trial.require_results();
      Bytes all;
      for (std::size_t i = 0; i < placements.size(); ++i) {
        const Bytes after = placements[i].read_back(nullptr);
        EXPECT_EQ(trial.operands[i].fault(after, true, false), "")
            << forwarding_->name << ", " << trial.description();
        all.insert(all.end(), after.begin(), after.end());
      }
      results.insert(all);
    }
    EXPECT_FALSE(results.empty());
    return results;
  }

  template <class Call>
  void forward(const Call& call) {
    if (!has_pack_) {
      const auto choice = impl::parse_json(Context().explain(call, kBuiltin), "the explanation");
      forwarding_->pack = static_cast<const rocd_provider*>(
          symbol_of(choice["chosen"]["path"], "rocd_provider_v1"));
      has_pack_ = true;
    }
    context_.run(call);
  }

  Context context_{{.lib_path = ROCD_VARIANT_PROVIDER, .provider = "variant", .probe = ROCD_OFF}};
  Forwarding* forwarding_ =
      static_cast<Forwarding*>(symbol_of(ROCD_VARIANT_PROVIDER, "rocd_test_forwarding"));
  bool has_pack_ = false;
};

TEST_F(cpu_variants, Gemm) {
  for (const Type type : {Type::f64, Type::bf16}) {
    for (const Layout layout : {Layout::dense, Layout::transposed}) {
      for (const int64_t m : {1, 17, 64, 65}) {
        expect_every_variant_right(
            GemmSpec{.type = type, .m = m, .n = 67, .k = 35, .layout_b = layout});
      }
    }
  }
  expect_every_variant_right(GemmSpec{.m = 7, .n = 515, .k = 513});
  expect_every_variant_right(GemmSpec{.m = 20, .n = 20, .k = 0});
  // Each variant cuts a long sum in other places, so the rounding shows that each really ran.
  EXPECT_EQ(expect_every_variant_right(GemmSpec{.m = 20, .n = 70, .k = 1100}), 3);
}

TEST_F(cpu_variants, Matmul4bit) {
  for (const int64_t m : {1, 31, 64, 65}) {
    expect_every_variant_right(Matmul4bitSpec{.type = Type::bf16, .rows = {m}, .n = 19, .k = 192});
    expect_every_variant_right(Matmul4bitSpec{.rows = {m}, .n = 19, .k = 70});
  }
  const Matmul4bitSpec in_f32{.type = Type::f32, .rows = {20}, .k = 256};
  EXPECT_EQ(expect_every_variant_right(in_f32), 2);
}

TEST_F(cpu_variants, MatmulQuantized) {
  for (const int64_t m : {1, 7, 100}) {
    expect_every_variant_right(ProductSpec{.weights = {.format = "q4_k", .n = 19}, .m = m});
  }
}

TEST_F(cpu_variants, AttentionForward) {
  for (const int64_t queries : {1, 20, 70}) {
    expect_every_variant_right(AttentionSpec{
        .seq_q = queries, .seq_k = 130, .dim = 19, .causal = ROCD_CAUSAL_BOTTOM_RIGHT});
  }
  // More rows than the largest block, whose size leaves the bits alone.
  EXPECT_EQ(expect_every_variant_right(
                AttentionSpec{.type = Type::f32, .seq_q = 800, .seq_k = 100, .dim = 3}),
            1);
}

}  // namespace
}  // namespace rocd::suite
