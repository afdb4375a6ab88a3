#include "cases/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "support/error.hpp"
#include "support/json.hpp"

namespace rocd::impl {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::size_t kLengthBytes = sizeof(uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

Shape parse_sizes(const std::string& name, JsonView entry, std::string_view key) {
  JsonView list = entry[key];
  const auto is_size = [](JsonView item) { return item.is_integer() && item.integer() >= 0; };
  if (!list->is_array() || !std::ranges::all_of(list.items(), is_size)) {
    reject("tensor {} has {} {}, expected a list of integers from 0 to 2^63 - 1", quote(name), key,
           quote(list.str()));
  }
  Shape sizes;
  for (JsonView item : list.items()) sizes.push_back(item.integer());
  return sizes;
}

/// Where a tensor's bytes are in the data.
struct Extent {
  int64_t start, size;
  std::string name;

  auto operator<=>(const Extent&) const = default;
};

/// Of a file whose data has not been read: the tensors have no bytes yet.
struct Header {
  Safetensors contents;
  std::vector<Extent> extents;
  std::size_t bytes = 0;
};

void add_tensor(Header& header, const std::string& name, JsonView entry, int64_t data_bytes) {
  if (!entry->is_object()) {
    reject("tensor {} is described by {}, expected an object", quote(name), quote(entry.str()));
  }
  const JsonView dtype = entry["dtype"];
  StoredTensor tensor{&type_named(dtype.string().empty() ? dtype.str() : dtype.string(),
                                  "tensor " + quote(name), &DataType::safetensors),
                      parse_sizes(name, entry, "shape")};
  if (tensor.shape.size() > ROCD_MAX_RANK) {
    reject("tensor {} has rank {}, limit {}", quote(name), tensor.shape.size(), ROCD_MAX_RANK);
  }
  const Shape offsets = parse_sizes(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > data_bytes) {
    reject("tensor {} has data_offsets {}, expected a start and an end within {} bytes of data",
           quote(name), quote(entry["data_offsets"].str()), data_bytes);
  }
  const int64_t size = offsets[1] - offsets[0];
  const int64_t needed = byte_size(name, *tensor.type, tensor.shape);
  if (size != needed) {
    reject("tensor {} has {} bytes, but {} {} needs {}", quote(name), size,
           tensor.type->safetensors, shape_text(tensor.shape), needed);
  }
  header.contents.tensors[name] = std::move(tensor);
  header.extents.push_back({offsets[0], size, name});
}

std::map<std::string, std::string> parse_metadata(JsonView entry) {
  if (entry.is_null()) return {};
  if (!entry->is_object()) reject("{} is {}, expected an object", kMetadataKey, quote(entry.str()));
  std::map<std::string, std::string> metadata;
  for (const auto& member : entry->items()) {
    const JsonView value = member.value();
    if (!value->is_string()) {
      reject("metadata {} is {}, expected a string", quote(member.key()), quote(value.str()));
    }
    metadata[member.key()] = value.string();
  }
  return metadata;
}

void require_exact_cover(std::vector<Extent>& extents, int64_t data_bytes) {
  std::ranges::sort(extents);
  int64_t covered = 0;
  for (const auto& [start, size, name] : extents) {
    if (start != covered) {
      reject("tensor {} has data_offsets starting at {}, expected {}: tensors may not {}",
             quote(name), start, covered, start < covered ? "overlap" : "leave gaps");
    }
    covered += size;
  }
  if (covered != data_bytes) {
    reject("the tensors cover {} bytes, but the file has {} bytes of data", covered, data_bytes);
  }
}

Header parse_header(std::string_view start, uint64_t file_bytes) {
  if (start.size() < kLengthBytes) {
    reject("not a safetensors file: it has {} bytes, and the header's length alone takes {}",
           start.size(), kLengthBytes);
  }
  uint64_t length = 0;
  std::memcpy(&length, &start.front(), kLengthBytes);
  if (length > file_bytes - kLengthBytes) {
    reject("not a safetensors file, or a truncated one: the header claims {} bytes, but {} follow",
           length, file_bytes - kLengthBytes);
  }
  if (length > kMaxHeaderBytes)
    reject("the header has {} bytes, limit {}", length, kMaxHeaderBytes);
  const Json parsed = parse_json(start.substr(kLengthBytes, length), "the header");
  const JsonView entries = parsed;
  if (!parsed.is_object()) reject("the header is {}, expected an object", quote(entries.str()));

  Header header{{parse_metadata(entries[kMetadataKey])}, {}, kLengthBytes + length};
  const auto data_bytes = static_cast<int64_t>(file_bytes - header.bytes);
  for (const auto& entry : parsed.items()) {
    if (entry.key() != kMetadataKey) add_tensor(header, entry.key(), entry.value(), data_bytes);
  }
  require_exact_cover(header.extents, data_bytes);
  return header;
}

}  // namespace

void check_safetensors(std::string_view start, uint64_t file_bytes) {
  parse_header(start, file_bytes);
}

Safetensors parse_safetensors(std::string_view file) {
  Header header = parse_header(file, file.size());
  for (const auto& [start, size, name] : header.extents) {
    header.contents.tensors[name].bytes = file.substr(header.bytes + start, size);
  }
  return std::move(header.contents);
}

std::string serialize(const Safetensors& contents) {
  Json entries = {{kMetadataKey, contents.metadata}};

  // Wider types go first, which keeps every tensor aligned for readers that map the file.
  std::multimap<int64_t, const std::string*, std::greater<>> order;
  for (const auto& [name, tensor] : contents.tensors) order.emplace(tensor.type->bytes(), &name);
  int64_t end = 0;
  for (const auto& [width, name] : order) {
    const StoredTensor& tensor = contents.tensors.at(*name);
    const int64_t start = std::exchange(end, end + std::ssize(tensor.bytes));
    entries[*name] = {{"dtype", tensor.type->safetensors},
                      {"shape", tensor.shape},
                      {"data_offsets", {start, end}}};
  }
  std::string header = dump(entries, /*indent=*/-1);
  header.append(-header.size() % kLengthBytes, ' ');

  const uint64_t header_bytes = header.size();
  std::string file(reinterpret_cast<const char*>(&header_bytes), kLengthBytes);
  file.reserve(kLengthBytes + header_bytes + end);
  file += header;
  for (const auto& [width, name] : order) file += contents.tensors.at(*name).bytes;
  return file;
}

}  // namespace rocd::impl
