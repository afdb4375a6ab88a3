#include "kernels/operations/placement.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace rocd::suite {

Placement::Placement(Operand& operand, const Context& context, rocd_device device, Guard guard)
    : operand_(&operand) {
  const Bytes& image = operand.image();
  if (guard == Guard::bytes) {
    buffer_.emplace(context, device, image.size());
    buffer_->upload(image.data());
    operand.place(buffer_->data(), device);
    return;
  }
  first_ = guard == Guard::page_before ? operand.first_byte() : 0;
  end_ = guard == Guard::page_after ? operand.end_byte() : std::ssize(image);
  image_ = map_beside_page(guard) - first_;
  std::copy(image.begin() + first_, image.begin() + end_, image_ + first_);
  operand.place(image_, device);
}

unsigned char* Placement::map_beside_page(Guard guard) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = (end_ - first_ + page - 1) / page * page;
  const int64_t length = usable + 2 * page;
  void* mapping = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  mapping_.reset(mapping, [length](void* start) { munmap(start, length); });
  unsigned char* open = static_cast<unsigned char*>(mapping) + page;
  if (mprotect(open, usable, PROT_READ | PROT_WRITE) != 0) {
    throw std::system_error(errno, std::generic_category(), "mprotect");
  }
  return guard == Guard::page_before ? open : open + usable - (end_ - first_);
}

Bytes Placement::read_back(void* stream) const {
  Bytes bytes = operand_->image();
  if (buffer_) {
    buffer_->download(bytes.data(), stream);
  } else {
    std::copy(image_ + first_, image_ + end_, bytes.begin() + first_);
  }
  return bytes;
}

}  // namespace rocd::suite
