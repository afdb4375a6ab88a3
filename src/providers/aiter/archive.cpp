#include "providers/aiter/archive.hpp"

#include <lzma.h>

#include <cstring>

#include "support/error.hpp"
#include "support/text.hpp"

namespace rocd::impl::aiter {
namespace {

constexpr uint64_t kMostMembers = 4096;
constexpr const char* kFix = "Install AOTriton's images again";

[[noreturn]] void damaged(std::string_view how) {
  throw Declined({"damaged_file", text("it is damaged: {}", how), kFix});
}

void require_within(uint64_t count, uint64_t limit, const char* what) {
  if (count <= limit) return;
  throw Declined({"limit_exceeded", text("it has {} {}, limit {}", count, what, limit), kFix});
}

std::string_view take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) throw Declined({"truncated_file", "it is cut short", kFix});
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

template <class T>
T take(std::string_view& rest) {
  T value;
  const std::string_view bytes = take(rest, sizeof value);
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

struct [[gnu::packed]] ZipHeader {
  uint16_t version, flags, method, time, date;
  uint32_t crc, stored_size, size;
  uint16_t name_size, extra_size;
};

struct Aks2Header {
  uint32_t unpacked_size, members, directory_size;
};

struct Aks2Record {
  uint32_t shared_memory, threads;
  uint32_t offset;  ///< From the directory's end.
  uint32_t size;
  uint32_t name_size;  ///< With its NUL.
};

void unpack_xz(std::string_view packed, std::string& unpacked) {
  uint64_t memory = kMostBytes;
  std::size_t read = 0, written = 0;
  const lzma_ret status = lzma_stream_buffer_decode(
      &memory, 0, nullptr, reinterpret_cast<const uint8_t*>(packed.data()), &read, packed.size(),
      reinterpret_cast<uint8_t*>(unpacked.data()), &written, unpacked.size());
  if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
  if (status == LZMA_MEMLIMIT_ERROR) require_within(memory, kMostBytes, "bytes of XZ window");
  if (status != LZMA_OK || written != unpacked.size()) {
    damaged("its XZ stream is cut, changed, or not of the stated size");
  }
}

}  // namespace

Members zip_members(std::string_view zip) {
  Members members;
  std::string_view signature;
  while ((signature = take(zip, 4)) == "PK\3\4") {
    const auto header = take<ZipHeader>(zip);
    if (header.method != 0) damaged("a member of the ZIP file is compressed");
    const std::string_view name = take(zip, header.name_size);
    take(zip, header.extra_size);
    members.emplace(name, take(zip, header.stored_size));
    require_within(members.size(), kMostMembers, "members");
  }
  if (signature != "PK\1\2") damaged("no ZIP header is where one should be");
  return members;
}

Members aks2_members(std::string_view aks2, std::string& unpacked) {
  if (take(aks2, 4) != "AKS2") damaged("it does not begin with AKS2");
  const auto header = take<Aks2Header>(aks2);
  require_within(header.unpacked_size, kMostBytes, "bytes when unpacked");
  require_within(header.members, kMostMembers, "members");
  unpacked.assign(header.unpacked_size, '\0');
  unpack_xz(aks2, unpacked);

  std::string_view contents = unpacked;
  std::string_view directory = take(contents, header.directory_size);
  Members members;
  for (uint32_t i = 0; i < header.members; ++i) {
    const auto record = take<Aks2Record>(directory);
    const std::string_view name = take(directory, record.name_size);
    std::string_view rest = contents;
    take(rest, record.offset);
    members.emplace(name.substr(0, name.find('\0')), take(rest, record.size));
  }
  return members;
}

}  // namespace rocd::impl::aiter
