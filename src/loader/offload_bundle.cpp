#include "loader/offload_bundle.hpp"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

namespace rocd::impl {
namespace {

constexpr std::string_view kPlainMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedMagic = "CCOB";

constexpr uint64_t kMaxBundles = 1 << 16;
constexpr uint64_t kMaxEntries = 1024;  // In one bundle; also the distinct targets of a section.
constexpr uint64_t kMaxIdBytes = 1024;
constexpr uint64_t kMaxPadding = 1 << 20;
constexpr uint64_t kMaxDecompressed = 1 << 30;  // Over a whole section.
constexpr uint64_t kChunk = 16 << 10;

[[noreturn]] void damaged(const char* what) {
  throw_declined("damaged_file", "a fat binary has {}", what);
}

/// `input` is a Slice or a Decompressor, whose `take` gives exactly the bytes asked for, or throws.
template <class T>
T take_number(auto& input) {
  return read_value<T>([&](uint64_t, uint64_t size) { return input.take(size); }, 0);
}

/// Part of the section, fetched a chunk at a time.
class Slice {
 public:
  Slice(const ReadBytes& section, uint64_t start, uint64_t end)
      : section_(section), position_(start), end_(end) {}
  Slice(const Slice&) = delete;
  Slice& operator=(const Slice&) = delete;

  [[nodiscard]] uint64_t position() const { return position_; }

  /// Empty only at the end.
  std::string_view available() {
    if (unread_.empty() && position_ < end_) {
      chunk_ = section_(position_, std::min(kChunk, end_ - position_));
      unread_ = chunk_;
    }
    return unread_;
  }

  void skip(std::size_t size) {
    unread_.remove_prefix(size);
    position_ += size;
  }

  std::string take(uint64_t size) {
    std::string bytes;
    while (bytes.size() < size) {
      const std::string_view piece = available().substr(0, size - bytes.size());
      if (piece.empty()) damaged("a bundle that is cut short");
      bytes += piece;
      skip(piece.size());
    }
    return bytes;
  }

 private:
  const ReadBytes& section_;
  uint64_t position_;
  uint64_t end_;
  std::string chunk_;
  std::string_view unread_;
};

class Decompressor {
 public:
  Decompressor(bool is_zstd, Slice& input, uint64_t& total)
      : input_(input), total_(total), zstd_(is_zstd ? ZSTD_createDCtx() : nullptr) {
    if (is_zstd ? zstd_ == nullptr : inflateInit(&zlib_) != Z_OK) throw std::bad_alloc();
  }
  ~Decompressor() {
    // Each does nothing to a decoder that was never started.
    inflateEnd(&zlib_);
    ZSTD_freeDCtx(zstd_);
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  std::string take(uint64_t size) {
    std::string bytes(size, '\0');
    for (std::size_t done = 0; done < size;) {
      if (finished_) damaged("compressed data that ends early");
      done += advance(bytes.data() + done, size - done);
    }
    return bytes;
  }

  /// Leaves the input just past the compressed data.
  void finish() {
    std::string discarded(kChunk, '\0');
    while (!finished_) advance(discarded.data(), discarded.size());
  }

 private:
  struct Progress {
    std::size_t consumed;
    std::size_t produced;
    bool finished;
  };

  Progress step_zlib(std::string_view input, char* output, std::size_t size) {
    zlib_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    zlib_.avail_in = input.size();
    zlib_.next_out = reinterpret_cast<Bytef*>(output);
    zlib_.avail_out = size;
    const int result = inflate(&zlib_, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    if (result != Z_OK && result != Z_STREAM_END) damaged("bad zlib data");
    return {input.size() - zlib_.avail_in, size - zlib_.avail_out, result == Z_STREAM_END};
  }

  Progress step_zstd(std::string_view input, char* output, std::size_t size) {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output, size, 0};
    const std::size_t result = ZSTD_decompressStream(zstd_, &out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(result) != 0) damaged("bad zstd data");
    return {in.pos, out.pos, result == 0};
  }

  std::size_t advance(char* output, std::size_t size) {
    const std::string_view input = input_.available();
    const auto [consumed, produced, finished] =
        zstd_ != nullptr ? step_zstd(input, output, size) : step_zlib(input, output, size);
    if (consumed == 0 && produced == 0 && !finished) damaged("compressed data that is cut short");
    input_.skip(consumed);
    finished_ = finished;
    total_ += produced;
    require_at_most(total_, kMaxDecompressed, "or more bytes to decompress");
    return produced;
  }

  Slice& input_;
  uint64_t& total_;
  ZSTD_DCtx* zstd_;
  z_stream zlib_{};
  bool finished_ = false;
};

class SectionReader {
 public:
  SectionReader(const ReadBytes& section, uint64_t size, GpuCode& code)
      : section_(section), size_(size), code_(code) {}

  void read_all() {
    uint64_t start = 0;
    for (uint64_t bundles = 1; start < size_; ++bundles) {
      require_at_most(bundles, kMaxBundles, "or more bundles");
      Slice input(section_, start, size_);
      if (!skip_padding(input)) return;
      start = input.position();
      const std::string magic = input.take(kCompressedMagic.size());
      start += magic == kCompressedMagic ? read_compressed(input, start)
                                         : read_table(input, magic, size_ - start);
    }
  }

 private:
  /// False at the end of the section.
  static bool skip_padding(Slice& input) {
    const uint64_t start = input.position();
    while (true) {
      const std::string_view bytes = input.available();
      if (bytes.empty()) return false;
      const std::size_t zeros = std::min(bytes.find_first_not_of('\0'), bytes.size());
      input.skip(zeros);
      if (zeros < bytes.size()) return true;
      require_at_most(input.position() - start, kMaxPadding, "or more bytes between bundles");
    }
  }

  /// Reads a plain bundle, of which `taken` has been read already. Returns its length.
  uint64_t read_table(auto& input, const std::string& taken, uint64_t limit) {
    if (taken + input.take(kPlainMagic.size() - taken.size()) != kPlainMagic) {
      damaged("contents of an unknown kind");
    }
    const auto count = take_number<uint64_t>(input);
    require_at_most(count, kMaxEntries, "entries in a bundle");
    uint64_t table_end = kPlainMagic.size() + sizeof count;
    uint64_t code_end = 0;
    for (uint64_t entry = 0; entry < count; ++entry) {
      const auto offset = take_number<uint64_t>(input);
      const auto size = take_number<uint64_t>(input);
      const auto id_bytes = take_number<uint64_t>(input);
      require_at_most(id_bytes, kMaxIdBytes, "bytes in a bundle entry's id");
      const std::string id = input.take(id_bytes);
      table_end += 3 * sizeof(uint64_t) + id_bytes;
      if (size == 0) continue;
      if (!lies_within(offset, size, limit)) damaged("an entry outside its bundle");
      code_end = std::max(code_end, offset + size);
      add_entry(id);
    }
    return std::max(table_end, code_end);
  }

  /// Reads a compressed bundle from just past its magic. Returns its length.
  uint64_t read_compressed(Slice& input, uint64_t start) {
    const auto version = take_number<uint16_t>(input);
    const auto method = take_number<uint16_t>(input);
    if (version < 1 || version > 3 || method > 1) damaged("an unknown kind of compression");
    const auto take_size = [&]() -> uint64_t {
      return version == 3 ? take_number<uint64_t>(input) : take_number<uint32_t>(input);
    };
    const uint64_t length = version == 1 ? 0 : take_size();
    const uint64_t raw_size = take_size();
    input.take(sizeof(uint64_t));  // The hash.

    Decompressor payload(/*is_zstd=*/method == 1, input, decompressed_);
    read_table(payload, "", raw_size);
    if (version == 1) {
      // It does not record its length, so only decompressing it all finds the next bundle.
      payload.finish();
      return input.position() - start;
    }
    if (length < input.position() - start || length > size_ - start) {
      damaged("a compressed bundle of the wrong length");
    }
    return length;
  }

  /// An id is the offload kind, a triple and the target: "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-".
  void add_entry(std::string_view id) {
    if (id.starts_with("host-")) return;
    const std::size_t dash = id.find("-gfx");
    const auto target =
        dash == std::string_view::npos ? std::nullopt : TargetId::parse(id.substr(dash + 1));
    if (!target) {
      // SPIR-V, for one, is compiled at run time for whichever GPU is there.
      code_.complete = false;
    } else if (std::ranges::find(code_.targets, *target) == code_.targets.end()) {
      require_at_most(code_.targets.size() + 1, kMaxEntries, "or more targets");
      code_.targets.push_back(*target);
    }
  }

  const ReadBytes& section_;
  uint64_t size_;
  GpuCode& code_;
  uint64_t decompressed_ = 0;
};

}  // namespace

GpuCode bundled_gpu_code(const ReadBytes& section, uint64_t size) {
  GpuCode code;
  try {
    SectionReader(section, size, code).read_all();
  } catch (const Declined&) {
    code.complete = false;
  }
  // A section that lists nothing has had its code moved elsewhere.
  if (code.targets.empty()) code.complete = false;
  return code;
}

}  // namespace rocd::impl
