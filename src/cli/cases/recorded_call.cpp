#include "cli/cases/recorded_call.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cli/failure.hpp"

namespace rocd::cli {
namespace {

constexpr std::string_view kRecordKind = "rocm-dispatch problem";
constexpr int64_t kRecordFormat = 1;

Shape recorded_sizes(JsonView tensor, const std::string& name, const char* key) {
  Shape sizes;
  for (JsonView item : tensor[key].items()) {
    sizes.push_back(item.is_integer() ? item.integer() : -1);
  }
  if (!tensor[key]->is_array() || sizes.size() > ROCD_MAX_RANK ||
      std::ranges::any_of(sizes, [](int64_t size) { return size < 0; })) {
    reject("tensors.{}.{} is {}, expected at most {} whole numbers from 0", name, key,
           quote(tensor[key].str()), ROCD_MAX_RANK);
  }
  return sizes;
}

const ElementType& recorded_type(JsonView tensor, const std::string& name) {
  for (const ElementType* type : {&kF64, &kF32, &kF16, &kBf16, &kI32, &kU8}) {
    if (impl::lower_case(type->name) == tensor["dtype"].string()) return *type;
  }
  reject("tensors.{}.dtype is {}, expected f64, f32, f16, bf16, i32 or u8", name,
         quote(tensor["dtype"].str()));
}

/// From the first element to the end of the last.
int64_t span_of(const Operand& operand) {
  if (operand.bytes == 0) return 0;
  int64_t elements = 1;
  for (std::size_t d = 0; d < operand.shape.size(); ++d) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(operand.strides[d], operand.shape[d] - 1, &reach) ||
        __builtin_add_overflow(elements, reach, &elements)) {
      reject("tensors.{}.strides overflow", operand.name);
    }
  }
  return byte_size(operand.name, *operand.stored.type, {elements});
}

class RecordReader {
 public:
  RecordReader(JsonView record, Call& call) : record_(record), call_(call) {}

  const void* read() {
    switch (call_.op) {
      case ROCD_OP_ATTENTION_FORWARD:
        return attention();
      case ROCD_OP_ATTENTION_BACKWARD:
        return &(call_.backward = {.struct_size = sizeof call_.backward,
                                   .forward = attention(),
                                   .dout = tensor("dout"),
                                   .dq = tensor("dq"),
                                   .dk = tensor("dk"),
                                   .dv = tensor("dv")});
      case ROCD_OP_GEMM:
        return gemm();
      case ROCD_OP_QUANTIZE_4BIT:
        return &(call_.quantize = {sizeof call_.quantize, 0, nullptr, tensor("x"), weights()});
      case ROCD_OP_DEQUANTIZE_4BIT:
        return &(
            call_.dequantize = {sizeof call_.dequantize, 0, nullptr, weights(), tensor("out")});
      default:
        return &(call_.matmul = {sizeof call_.matmul, 0, nullptr, tensor("x"), weights(),
                                 tensor("bias"), tensor("out")});
    }
  }

 private:
  /// Null if absent: the library says which it needs.
  const rocd_tensor* tensor(const std::string& name) {
    JsonView described = record_["tensors"][name];
    if (described.is_null()) return nullptr;
    const rocd_tensor* added = call_.input(
        name, {&recorded_type(described, name), recorded_sizes(described, name, "shape")});
    Operand& operand = call_.operands.back();
    const Shape strides = recorded_sizes(described, name, "strides");
    if (strides.size() != operand.shape.size()) {
      reject("tensors.{} has {} sizes, but {} strides", name, operand.shape.size(), strides.size());
    }
    // Lengths stay dense, so that each can have a value of its own.
    if (operand.stored.type != &kI32) std::ranges::copy(strides, operand.strides.begin());
    operand.bytes = span_of(operand);
    return added;
  }

  [[nodiscard]] JsonView option(const char* name) const { return record_["options"][name]; }

  /// 0 if absent.
  template <class T>
  [[nodiscard]] T number(const char* name) const {
    JsonView value = option(name);
    if (value.is_null() || value.is_integer()) return static_cast<T>(value.integer());
    if constexpr (std::is_floating_point_v<T>) {
      if (value->is_number() && std::abs(value->get<double>()) <= std::numeric_limits<T>::max()) {
        return value->get<T>();
      }
    }
    reject("options.{} is {}, expected a number in range", name, quote(value.str()));
  }

  const rocd_attention_args* attention() {
    rocd_attention_args& args = call_.attention;
    args = {.struct_size = sizeof args,
            .q = tensor("q"),
            .k = tensor("k"),
            .v = tensor("v"),
            .out = tensor("out"),
            .lse = tensor("lse"),
            .bias = tensor("bias"),
            .window_left = number<int64_t>("window_left"),
            .window_right = number<int64_t>("window_right"),
            .cu_seqlens_q = tensor("cu_seqlens_q"),
            .max_seqlen_q = number<int64_t>("max_seqlen_q"),
            .max_seqlen_k = number<int64_t>("max_seqlen_k"),
            .seqlens_k = tensor("seqlens_k"),
            .block_table = tensor("block_table"),
            .sinks = tensor("sinks"),
            .softcap = number<float>("softcap"),
            .dropout = &call_.dropout};
    args.cu_seqlens_k =
        option("same_cu_seqlens").flag() ? args.cu_seqlens_q : tensor("cu_seqlens_k");
    if (option("causal").string() == "bottom_right") args.causal = ROCD_CAUSAL_BOTTOM_RIGHT;
    if (!option("window_left").is_null()) args.present |= ROCD_ATTENTION_HAS_WINDOW_LEFT;
    if (!option("window_right").is_null()) args.present |= ROCD_ATTENTION_HAS_WINDOW_RIGHT;
    call_.dropout.probability = number<float>("dropout");
    return &args;
  }

  const rocd_gemm_args* gemm() {
    rocd_gemm_args& args = call_.gemm;
    args = {.struct_size = sizeof args,
            .present = option("alpha").is_null() ? 0U : uint32_t{ROCD_GEMM_HAS_ALPHA},
            .a = tensor("a"),
            .b = tensor("b"),
            .out = tensor("out"),
            .alpha = number<double>("alpha"),
            .beta = number<double>("beta")};
    if (args.beta != 0) args.c = tensor("c");
    if (args.c == nullptr) args.c = args.out;
    return &args;
  }

  const rocd_quantized* weights() {
    const std::string& format = option("format").string();
    if (format != "nf4" && format != "fp4") {
      reject("options.format is {}, expected nf4 or fp4", quote(format));
    }
    return &(call_.quantized = {.struct_size = sizeof call_.quantized,
                                .format = format == "nf4" ? ROCD_FORMAT_NF4 : ROCD_FORMAT_FP4,
                                .blocksize = number<int64_t>("blocksize"),
                                .packed = tensor("packed"),
                                .absmax = tensor("absmax"),
                                .nested_absmax = tensor("nested_absmax"),
                                .nested_map = tensor("nested_map"),
                                .nested_blocksize = number<int64_t>("nested_blocksize")});
  }

  JsonView record_;
  Call& call_;
};

}  // namespace

bool is_record_file(std::string_view content) {
  // An editor may have added spaces or a byte order mark. A case starts with a length of 8 bytes.
  return content.substr(0, 8).find('\0') == content.npos &&
         content.find(kRecordKind) != content.npos;
}

Json parse_record(std::string_view line) {
  Json parsed = parse_input(line, "the record");
  const JsonView record = parsed;
  if (record["kind"].string() != kRecordKind) reject("its \"kind\" is not \"{}\"", kRecordKind);
  if (record["format"].integer() != kRecordFormat) {
    reject("it has format {}, and this version reads {}", quote(record["format"].str()),
           kRecordFormat);
  }
  return parsed;
}

const void* read_record(JsonView record, Call& call) { return RecordReader(record, call).read(); }

}  // namespace rocd::cli
