#include <cmath>

#include "call.hpp"

namespace rocd::python {
namespace {

rocd_causal to_diagonal(const char* name, nb::handle diagonal) {
  if (nb::isinstance<nb::str>(diagonal)) {
    if (PyUnicode_CompareWithASCIIString(diagonal.ptr(), "top_left") == 0)
      return ROCD_CAUSAL_TOP_LEFT;
    if (PyUnicode_CompareWithASCIIString(diagonal.ptr(), "bottom_right") == 0) {
      return ROCD_CAUSAL_BOTTOM_RIGHT;
    }
  }
  invalid(std::string(name) + " is " + shown(diagonal) + "; use 'top_left' or 'bottom_right'");
}

// Everything but `out` and `lse`.
struct Forward {
  rocd_attention_args args{.struct_size = sizeof(rocd_attention_args)};
  rocd_dropout draws{.struct_size = sizeof(rocd_dropout)};
  nb::handle dropout;

  Forward(Call& call, nb::handle k, nb::handle v) {
    args.q = call.first();
    args.k = call.input("k", k);
    args.v = call.input("v", v);
    read_tensors(call);
    read_numbers(call.keywords);
    read_dropout(call);
  }

  // The library does not write packed rows of no sequence, and their bounds may be on a GPU.
  nb::object padding(double value) const {
    const bool packed = args.cu_seqlens_q != nullptr || args.cu_seqlens_k != nullptr;
    return packed ? nb::object(nb::float_(value)) : nb::none();
  }

 private:
  void read_tensors(Call& call) {
    const auto tensor = [&](const char* name) {
      return call.optional(name, call.keywords.take(name));
    };
    args.mask = tensor("mask");
    args.bias = tensor("bias");
    args.sinks = tensor("sinks");
    args.alibi_slopes = tensor("alibi_slopes");
    args.seqlens_k = tensor("seqlens_k");
    args.block_table = tensor("block_table");
    const nb::handle of_q = call.keywords.take("cu_seqlens_q");
    const nb::handle of_k = call.keywords.take("cu_seqlens_k");
    args.cu_seqlens_q = call.optional("cu_seqlens_q", of_q);
    args.cu_seqlens_k = of_k.is(of_q) ? args.cu_seqlens_q : call.optional("cu_seqlens_k", of_k);
  }

  void read_numbers(Keywords& keywords) {
    const auto read = [&](const char* name, auto& field, auto convert, uint32_t bit = 0) {
      if (const nb::handle value = keywords.take(name); !value.is_none()) {
        field = convert(value);
        args.present |= bit;
      }
    };
    if (const nb::handle causal = keywords.take("causal"); is_true(causal)) {
      args.causal = to_diagonal("causal", causal);
    }
    read("scale", args.scale, to_float, ROCD_ATTENTION_HAS_SCALE);
    read("softcap", args.softcap, to_float);
    read("window_left", args.window_left, to_limit, ROCD_ATTENTION_HAS_WINDOW_LEFT);
    read("window_right", args.window_right, to_limit, ROCD_ATTENTION_HAS_WINDOW_RIGHT);
    read("align", args.align, [](nb::handle value) { return to_diagonal("align", value); });
    read("max_seqlen_q", args.max_seqlen_q, to_limit);
    read("max_seqlen_k", args.max_seqlen_k, to_limit);
    read("k_scale", args.k_scale, to_float, ROCD_ATTENTION_HAS_K_SCALE);
    read("v_scale", args.v_scale, to_float, ROCD_ATTENTION_HAS_V_SCALE);
  }

  void read_dropout(Call& call) {
    dropout = call.keywords.take("dropout");
    if (dropout.is_none()) return;
    draws.probability = to_float(dropout.attr("probability"));
    draws.seed = to_bits(dropout.attr("seed"));
    draws.offset = to_bits(dropout.attr("offset"));
    draws.mask_id = to_bits(dropout.attr("mask_id"));
    draws.device_offset = call.optional("device_offset", dropout.attr("device_offset"));
    args.dropout = &draws;
  }
};

nb::tuple attention(nb::handle q, nb::handle k, nb::handle v, nb::object out, nb::object lse,
                    bool return_lse, nb::handle options) {
  Call call("q", q, options);
  Forward forward(call, k, v);
  rocd_attention_args& args = forward.args;
  Shape shape = with_last_size(*args.q, last_size(*args.v));
  args.out = call.result("out", out, shape, nb::none(), forward.padding(0));
  if (!lse.is_none()) {
    args.lse = call.output("lse", lse);
  } else if (return_lse) {
    if (!shape.empty()) shape.pop_back();
    args.lse = call.result("lse", lse, shape, call.type("float32"), forward.padding(-HUGE_VAL));
  }
  call.run<&Library::attention_forward>(ROCD_OP_ATTENTION_FORWARD, "attention_forward", args);
  if (args.dropout != nullptr) forward.dropout.attr("mask_id") = forward.draws.mask_id;
  return nb::make_tuple(out, lse);
}

// For vetted operands. Gives None, having done nothing, if they would have to be broadcast.
nb::object attend(nb::handle q, nb::handle k, nb::handle v, nb::object out, bool grouped,
                  nb::handle options) {
  Call call("q", q, options, true);
  Forward forward(call, k, v);
  rocd_attention_args& args = forward.args;
  const auto of_q = sizes_of(*args.q), of_k = sizes_of(*args.k), of_v = sizes_of(*args.v);
  if (of_q.size() != 4 || of_k.size() != 4 || of_v.size() != 4 || of_q[0] != of_k[0] ||
      of_k[0] != of_v[0] || of_k[1] != of_v[1] || (!grouped && of_q[1] != of_k[1])) {
    return nb::none();
  }
  args.out = call.result("out", out, std::array{of_q[0], of_q[1], of_q[2], of_v[3]});
  call.run<&Library::attention_forward>(ROCD_OP_ATTENTION_FORWARD, "attention_forward", args);
  return out;
}

nb::tuple attention_backward(nb::handle dout, nb::handle q, nb::handle k, nb::handle v,
                             nb::handle out, nb::handle lse, nb::object dq, nb::object dk,
                             nb::object dv, nb::object dsinks, nb::handle options) {
  Call call("q", q, options);
  Forward forward(call, k, v);
  forward.args.out = call.input("out", out);
  forward.args.lse = call.input("lse", lse);
  const auto gradient = [&](const char* name, nb::object& array, const rocd_tensor* like) {
    return call.result(name, array, sizes_of(*like), nb::none(), forward.padding(0));
  };
  rocd_attention_backward_args args{.forward = &forward.args,
                                    .dout = call.input("dout", dout),
                                    .dq = gradient("dq", dq, forward.args.q),
                                    .dk = gradient("dk", dk, forward.args.k),
                                    .dv = gradient("dv", dv, forward.args.v)};
  if (!dsinks.is_none()) {
    args.dsinks = call.output("dsinks", dsinks);
  } else if (forward.args.sinks != nullptr) {
    args.dsinks =
        call.result("dsinks", dsinks, sizes_of(*forward.args.sinks), call.type("float32"));
  }
  call.run<&Library::attention_backward>(ROCD_OP_ATTENTION_BACKWARD, "attention_backward", args);
  return dsinks.is_none() ? nb::make_tuple(dq, dk, dv) : nb::make_tuple(dq, dk, dv, dsinks);
}

}  // namespace

void bind_attention(nb::module_& module) {
  define(module, "attention", attention);
  define(module, "attend", attend);
  define(module, "attention_backward", attention_backward);
}

}  // namespace rocd::python
