#include "ops/call_spec.hpp"
#include "ops/gemm/known_answers.hpp"
#include "ops/problem_class.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

constexpr Transposition kTransA = {"trans_a", "false", "true", 0, 1};
constexpr Transposition kTransB = {"trans_b", "false", "true", 0, 1};

constexpr Field kGemmFields[] = {
    {ROCD_FIELD(rocd_gemm_args, a), .min_rank = 2, .max_rank = 4, .transposition = &kTransA},
    {ROCD_FIELD(rocd_gemm_args, b), .min_rank = 2, .max_rank = 4, .transposition = &kTransB},
    {ROCD_FIELD(rocd_gemm_args, out), .role = Field::kOutput},
    {ROCD_FIELD(rocd_gemm_args, c), .is_optional = true, .broadcasts = true, .same_as = "out"},
    {ROCD_FIELD(rocd_gemm_args, alpha), .presence = ROCD_GEMM_HAS_ALPHA},
    {ROCD_FIELD(rocd_gemm_args, beta)}};
constexpr Struct kGemmArguments = {sizeof(rocd_gemm_args), kGemmFields};

const DataType& type_of_result(CallSpec& call) {
  if (!call.options.has("dtype")) return *call["a"].stored.type;
  return type_named(lower_case(trim(call.options["dtype"])), "the output");
}

void add_factors(CallSpec& call, const DataType& type) {
  NamedValues& given = call.options;
  const int64_t batch = given.size("batch", 1);
  const int64_t m = given.size("M"), n = given.size("N"), k = given.size("K");
  call.add("a", type, {batch, m, k});
  call.add("b", type, {batch, k, n});
  if (given.flag("bias")) {
    call.add("c", type_of_result(call), {n});
    given.values.try_emplace("beta", "1");
  } else if (given.has("beta")) {
    call.add("c", type_of_result(call), {batch, m, n});
  }
}

void add_product(CallSpec& call) {
  const Shape &a = call["a"].shape, &b = call["b"].shape;
  Shape shape = {a.rbegin()[1], b.back()};
  for (int64_t back = 2; back < std::max(std::ssize(a), std::ssize(b)); ++back) {
    const auto size = [&](const Shape& of) {
      return back < std::ssize(of) ? of.rbegin()[back] : 1;
    };
    shape.insert(shape.begin(), size(a) != 1 ? size(a) : size(b));
  }
  call.add("out", type_of_result(call), shape);
}

void describe_product(CallSpec& call) {
  const DataType* type = call["out"].stored.type;
  if (type != call["a"].stored.type) call.options.values["dtype"] = type->name;
}

void classify_gemm(const Problem& problem, Classifier& traits) {
  const rocd_gemm_problem& p = problem.as.gemm;
  traits.size("batch", p.batch[0] * p.batch[1]);
  traits.size("M", p.m);
  traits.size("N", p.n);
  traits.size("K", p.k);
  traits.flag("a by columns", has_column_gaps(p.a));
  traits.flag("b by columns", has_column_gaps(p.b));
  traits.flag("out by columns", has_column_gaps(p.out));
  traits.flag("adding c", p.beta != 0);
}

std::vector<void**> written_by_gemm(Problem& problem) {
  return {&problem.as.gemm.out.data, &problem.as.gemm.c.data};
}

}  // namespace

constinit const Operation ops::gemm = {.types = kUsualTypes | ROCD_BIT(ROCD_TYPE_F64),
                                       .arguments = kGemmArguments,
                                       .add_inputs = add_factors,
                                       .add_outputs = add_product,
                                       .classify = classify_gemm,
                                       .written = written_by_gemm,
                                       .known_call = known::gemm_call,
                                       .kernel_calls = known::gemm_kernel_calls,
                                       .describe_outputs = describe_product};

}  // namespace rocd::impl
