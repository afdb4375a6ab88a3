// Runs a bitsandbytes Linear4bit straight from its checkpoint, on the recommended device.
//
//   example_linear4bit tests/data/linear4bit_checkpoint.safetensors proj
//
// The file also holds an f32 input, `x`, and what bitsandbytes made of it, `expected.out`.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <rocm_dispatch/rocm_dispatch.hpp>
#include <string_view>

namespace {

using Shape = std::vector<int64_t>;

std::size_t element_count(const Shape& shape) {
  std::size_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > SIZE_MAX / 8) {
      throw std::runtime_error("a shape is out of range");
    }
  }
  return count;
}

/// A safetensors file: the length of a JSON header, that header, then the tensors' bytes.
class Checkpoint {
 public:
  explicit Checkpoint(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot open " + path);
    data_.assign(std::istreambuf_iterator<char>(file), {});
    uint64_t length = 0;
    std::memcpy(&length, data_.data(), std::min(sizeof length, data_.size()));
    if (data_.size() < sizeof length || length > data_.size() - sizeof length) {
      throw std::runtime_error(path + " is not a safetensors file");
    }
    header_ = nlohmann::json::parse(data_.substr(sizeof length, length));
    data_.erase(0, sizeof length + length);
  }

  [[nodiscard]] bool has(const std::string& name) const { return header_.contains(name); }
  [[nodiscard]] Shape shape(const std::string& name) const { return entry(name).at("shape"); }
  [[nodiscard]] std::string type(const std::string& name) const { return entry(name).at("dtype"); }

  [[nodiscard]] std::string_view bytes(const std::string& name) const {
    const std::array<std::size_t, 2> span = entry(name).at("data_offsets");
    if (span[0] > span[1] || span[1] > data_.size()) {
      throw std::runtime_error(name + " lies outside the file");
    }
    return std::string_view(data_).substr(span[0], span[1] - span[0]);
  }

  [[nodiscard]] std::string_view floats(const std::string& name) const {
    if (type(name) != "F32" || bytes(name).size() != element_count(shape(name)) * sizeof(float)) {
      throw std::runtime_error(name + " is not a whole F32 tensor");
    }
    return bytes(name);
  }

 private:
  [[nodiscard]] const nlohmann::json& entry(const std::string& name) const {
    if (!has(name)) throw std::runtime_error("the checkpoint has no tensor " + name);
    return header_.at(name);
  }

  nlohmann::json header_;
  std::string data_;
};

/// Copies a checkpoint's tensors to a device, and owns the copies.
class Uploads {
 public:
  Uploads(const Checkpoint& checkpoint, rocd::Context context, rocd_device device)
      : checkpoint_(checkpoint), context_(std::move(context)), device_(device) {}

  rocd::Tensor floats(const std::string& name) {
    return upload(checkpoint_.floats(name)).view(rocd::f32, checkpoint_.shape(name));
  }

  /// Whatever its type is said to be: `quant_storage` lets packed weights pose as floats.
  rocd::Tensor bytes(const std::string& name) {
    const std::string_view stored = checkpoint_.bytes(name);
    return upload(stored).view(rocd::u8, {std::ssize(stored)});
  }

 private:
  const rocd::Buffer& upload(std::string_view stored) {
    buffers_.emplace_back(context_, device_, stored.size()).upload(stored.data());
    return buffers_.back();
  }

  const Checkpoint& checkpoint_;
  rocd::Context context_;
  rocd_device device_;
  std::vector<rocd::Buffer> buffers_;
};

struct Layer {
  Shape shape;  ///< Outputs, inputs.
  rocd::Quantized weights;
  rocd::Tensor bias;
};

Layer load_layer(const Checkpoint& checkpoint, const std::string& name, Uploads& uploads) {
  const std::string weight = name + ".weight";
  const std::string state_key = weight + ".quant_state.bitsandbytes__";
  const bool fp4 = checkpoint.has(state_key + "fp4");
  // The shape, the block size and the nested offset are only in this JSON.
  const auto state = nlohmann::json::parse(checkpoint.bytes(state_key + (fp4 ? "fp4" : "nf4")));

  Layer layer{.shape = state.at("shape")};
  rocd::Quantized& weights = layer.weights;
  weights.format = fp4 ? ROCD_FORMAT_FP4 : ROCD_FORMAT_NF4;
  weights.blocksize = state.at("blocksize");
  weights.packed = uploads.bytes(weight);
  if (state.contains("nested_offset")) {
    weights.absmax = uploads.bytes(weight + ".absmax");
    weights.nested_absmax = uploads.floats(weight + ".nested_absmax");
    weights.nested_map = uploads.floats(weight + ".nested_quant_map");
    weights.nested_blocksize = state.at("nested_blocksize");
    weights.nested_offset = state.at("nested_offset");
  } else {
    weights.absmax = uploads.floats(weight + ".absmax");
  }
  if (checkpoint.has(name + ".bias")) layer.bias = uploads.floats(name + ".bias");
  return layer;
}

float largest_difference(const std::vector<float>& values, std::string_view expected) {
  if (expected.size() != values.size() * sizeof(float)) {
    throw std::runtime_error("expected.out is not the size of the output");
  }
  float largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    float wanted = 0;
    std::memcpy(&wanted, &expected[i * sizeof wanted], sizeof wanted);
    const float difference = std::abs(values[i] - wanted);
    if (difference > largest || std::isnan(difference)) largest = difference;
  }
  return largest;
}

void run(const std::string& path, const std::string& name) {
  const Checkpoint checkpoint(path);
  const rocd::Context context;
  const rocd_device device = context.recommended_device();
  Uploads uploads(checkpoint, context, device);
  const Layer layer = load_layer(checkpoint, name, uploads);

  Shape shape = checkpoint.shape("x");
  if (shape.empty()) throw std::runtime_error("x has no dimensions");
  shape.back() = layer.shape.at(0);
  std::vector<float> result(element_count(shape));
  const rocd::Buffer out(context, device, result.size() * sizeof(float));
  const char* provider = context.run(rocd::Matmul4bit{.x = uploads.floats("x"),
                                                      .weights = layer.weights,
                                                      .bias = layer.bias,
                                                      .out = out.view(rocd::f32, shape)});
  out.download(result.data());
  std::printf("%zu outputs by %s; the largest difference from expected.out is %g\n", result.size(),
              provider, largest_difference(result, checkpoint.floats("expected.out")));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "Usage: %s CHECKPOINT LAYER\n", argv[0]);
    return 2;
  }
  run(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
