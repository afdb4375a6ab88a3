#include "common/arithmetic.hpp"
#include "ops/attention/indices.hpp"
#include "ops/attention/known_answers.hpp"
#include "ops/problem_class.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

using Forward = rocd_attention_args;
using Backward = rocd_attention_backward_args;

constexpr Transposition kLayout = {"layout", "bhsd", "bshd", 1, 2};
constexpr const char* kCausalNames[] = {"top_left", "bottom_right"};

#define ROCD_HEADS .min_rank = 4, .max_rank = 4, .transposition = &kLayout
#define ROCD_INDICES(rank) \
  .is_optional = true, .min_rank = (rank), .max_rank = (rank), .is_index = true

constexpr Field kDropoutFields[] = {
    {ROCD_FIELD_NAMED(rocd_dropout, probability, "dropout"), .in_cases = Field::kRefused},
    {ROCD_FIELD(rocd_dropout, device_offset), .is_optional = true, .in_cases = Field::kRefused}};
constexpr Struct kDropoutArguments = {sizeof(rocd_dropout), kDropoutFields};

constexpr Field kForwardFields[] = {
    {ROCD_FIELD(Forward, q), ROCD_HEADS},
    {ROCD_FIELD(Forward, k), ROCD_HEADS},
    {ROCD_FIELD(Forward, v), ROCD_HEADS},
    {ROCD_FIELD(Forward, out), .role = Field::kOutput, ROCD_HEADS},
    {ROCD_FIELD(Forward, lse), .role = Field::kOutput, .min_rank = 3, .max_rank = 3},
    {ROCD_FIELD(Forward, bias), .is_optional = true, .broadcasts = true},
    {ROCD_FIELD(Forward, scale), .presence = ROCD_ATTENTION_HAS_SCALE},
    {ROCD_FIELD(Forward, causal), .choices = kCausalNames},
    {ROCD_FIELD(Forward, window_left), .presence = ROCD_ATTENTION_HAS_WINDOW_LEFT},
    {ROCD_FIELD(Forward, window_right), .presence = ROCD_ATTENTION_HAS_WINDOW_RIGHT},
    {ROCD_FIELD(Forward, cu_seqlens_q), ROCD_INDICES(1)},
    {ROCD_FIELD(Forward, cu_seqlens_k), ROCD_INDICES(1), .same_as = "cu_seqlens_q",
     .same_flag = "same_cu_seqlens"},
    {ROCD_FIELD(Forward, max_seqlen_q), .in_cases = Field::kDerived},
    {ROCD_FIELD(Forward, max_seqlen_k), .in_cases = Field::kDerived},
    {ROCD_FIELD(Forward, seqlens_k), ROCD_INDICES(1)},
    {ROCD_FIELD(Forward, block_table), ROCD_INDICES(2)},
    {ROCD_FIELD(Forward, sinks), .is_optional = true},
    {ROCD_FIELD(Forward, softcap)},
    {ROCD_FIELD(Forward, dropout), .inside = &kDropoutArguments},
    {ROCD_FIELD(Forward, mask), .is_optional = true, .broadcasts = true},
    {ROCD_FIELD(Forward, alibi_slopes), .is_optional = true, .broadcasts = true},
    {ROCD_FIELD(Forward, align), .choices = kCausalNames},
    {ROCD_FIELD(Forward, k_scale), .presence = ROCD_ATTENTION_HAS_K_SCALE},
    {ROCD_FIELD(Forward, v_scale), .presence = ROCD_ATTENTION_HAS_V_SCALE}};
constexpr Struct kForwardArguments = {sizeof(Forward), kForwardFields};

constexpr Field kBackwardFields[] = {
    {ROCD_FIELD(Backward, forward), .inside = &kForwardArguments},
    {ROCD_FIELD(Backward, dout), ROCD_HEADS},
    {ROCD_FIELD(Backward, dq), .role = Field::kOutput, ROCD_HEADS},
    {ROCD_FIELD(Backward, dk), .role = Field::kOutput, ROCD_HEADS},
    {ROCD_FIELD(Backward, dv), .role = Field::kOutput, ROCD_HEADS},
    {ROCD_FIELD(Backward, dsinks), .role = Field::kOutput, .is_optional = true}};
constexpr Struct kBackwardArguments = {sizeof(Backward), kBackwardFields};

#undef ROCD_HEADS
#undef ROCD_INDICES

void add_forward_inputs(CallSpec& call, const DataType& type) {
  NamedValues& given = call.options;
  const int64_t sequences = given.size("B", 1), heads = given.size("Hq"), dim = given.size("D");
  const int64_t queries = given.size("Sq"), keys = given.size("Sk", queries);
  const auto times_sequences = [&](int64_t each) { return byte_size("k", kU8, {sequences, each}); };
  Shape q = {sequences, heads, queries, dim}, k = {sequences, given.size("Hk", heads), keys, dim};
  const int64_t page = given.size("page_size", 0);
  const bool is_cached = given.flag("seqlens_k") || page > 0, is_packed = given.flag("packed");
  if (is_packed) {
    q = {1, heads, times_sequences(queries), dim};
    call.add("cu_seqlens_q", kI32, {sequences + 1});
    given.values.emplace("max_seqlen_q", text("{}", queries));
  }
  if (is_packed && !is_cached) {
    k = {1, k[1], times_sequences(keys), dim};
    call.add("cu_seqlens_k", kI32, {sequences + 1});
    if (keys == queries) call.alias("cu_seqlens_k", "cu_seqlens_q");
  }
  if (is_packed || is_cached) given.values.emplace("max_seqlen_k", text("{}", keys));
  if (is_cached) call.add("seqlens_k", kI32, {sequences});
  const Shape scores = {q[2], page > 0 ? round_up(keys, page) : k[2]};
  if (given.flag("bias")) call.add("bias", type, scores);
  if (given.flag("mask")) call.add("mask", kBool, scores);
  if (given.flag("alibi")) call.add("alibi_slopes", kF32, {heads});
  if (given.flag("sinks")) call.add("sinks", kF32, {heads});
  if (page > 0) {
    k = {times_sequences(ceil_div(keys, page)), k[1], page, dim};
    call.add("block_table", kI32, {sequences, ceil_div(keys, page)});
  }
  call.add("q", type, q);
  const DataType& stored =
      given.has("kv_dtype") ? type_named(lower_case(given["kv_dtype"]), "kv_dtype") : type;
  call.add("k", stored, k);
  call.add("v", stored, {k[0], k[1], k[2], given.size("Dv", dim)});
}

void add_forward_outputs(CallSpec& call) {
  const Shape& q = call["q"].shape;
  call.add("out", *call["q"].stored.type, {q[0], q[1], q[2], call["v"].shape[3]});
  call.add("lse", kF32, {q[0], q[1], q[2]});
}

void add_backward_inputs(CallSpec& call, const DataType& type) {
  add_forward_inputs(call, type);
  add_forward_outputs(call);
  call.add("dout", type, call["out"].shape);
}

void add_gradients(CallSpec& call) {
  for (const std::string name : {"q", "k", "v"}) {
    call.add("d" + name, *call[name].stored.type, call[name].shape);
  }
  if (call.find("sinks") != nullptr) call.add("dsinks", kF32, {call["q"].shape[1]});
}

bool has_heads_inside_rows(const rocd_view& view) {
  return view.stride[1] != 0 && view.stride[1] < view.stride[2];
}

void classify_attention(const Problem& problem, Classifier& traits) {
  const rocd_attention_problem& p = problem.as.attention;
  traits.size("B", p.batch);
  traits.size("Hq", p.heads_q);
  traits.size("Hk", p.heads_k);
  traits.size("Sq", p.seq_q);
  traits.size("Sk", p.seq_k);
  traits.exact_size("D", p.dim);
  traits.exact_size("Dv", p.dim_v);
  traits.optional_size("window_left", p.window_left);
  traits.optional_size("window_right", p.window_right);
  traits.optional_size("page size", (problem.features & ROCD_FEATURE_PAGED) != 0 ? p.rows_k : 0);
  traits.flag("q in bshd", has_heads_inside_rows(p.q));
  traits.flag("k in bshd", has_heads_inside_rows(p.k));
  traits.flag("strided heads", has_column_gaps(p.q) || has_column_gaps(p.k) ||
                                   has_column_gaps(p.v) || has_column_gaps(p.out));
  if (p.mask.data != nullptr && p.mask.stride[2] == 0)
    traits.later_trait("a mask of keys alone", 0);
  if (p.kv_type != problem.type) {
    traits.later_trait(type_name(p.kv_type), 1 + p.kv_type, /*in_summary=*/true);
  }
}

std::vector<void**> written_by_attention(Problem& problem) {
  rocd_attention_problem& p = problem.as.attention;
  return {&p.out.data, &p.lse.data, &p.dq.data, &p.dk.data, &p.dv.data, &p.dsinks.data};
}

}  // namespace

constinit const Operation ops::attention_forward = {.types = kUsualTypes,
                                                    .arguments = kForwardArguments,
                                                    .add_inputs = add_forward_inputs,
                                                    .add_outputs = add_forward_outputs,
                                                    .classify = classify_attention,
                                                    .written = written_by_attention,
                                                    .known_call = known::attention_call,
                                                    .kernel_calls = known::attention_kernel_calls,
                                                    .check_indices = check_attention_indices,
                                                    .invent_index = invent_attention_index};

constinit const Operation ops::attention_backward = {.types = kUsualTypes,
                                                     .arguments = kBackwardArguments,
                                                     .add_inputs = add_backward_inputs,
                                                     .add_outputs = add_gradients,
                                                     .classify = classify_attention,
                                                     .written = written_by_attention,
                                                     .known_call = known::attention_call,
                                                     .kernel_calls = known::attention_kernel_calls,
                                                     .check_indices = check_attention_indices,
                                                     .invent_index = invent_attention_index,
                                                     .forward = ROCD_OP_ATTENTION_FORWARD};

}  // namespace rocd::impl
