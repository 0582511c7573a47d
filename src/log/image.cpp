#include "log/image.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "log/sections.h"
#include "log/space.h"

namespace gpuguard::log {

Image::Image(size_t size) : size_(size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  owner_ = {static_cast<char*>(memory), [size](char* at) { munmap(at, size); }};
}

void Image::Put(uint64_t offset, std::span<const char> bytes) const {
  for (size_t at = 0; at < bytes.size();) {
    at += LeadingBlocks(bytes.subspan(at), true);
    const size_t used = LeadingBlocks(bytes.subspan(at), false);
    std::memcpy(owner_.get() + offset + at, bytes.data() + at, used);
    at += used;
  }
}

bool HasGrownRecords(const Header& header) {
  return std::ranges::any_of(SectionTypes(), [&](const SectionType& type) {
    return header.sections[type.id].record_size > type.record_size;
  });
}

Image WithKnownFields(std::span<const char> log) {
  Image image(log.size());
  image.Put(0, log);
  Header& header = image.header();
  Header mended = header;
  image.damage = MendSections(mended, log.size());
  for (const SectionType& type : SectionTypes()) {
    const Section& section = mended.sections[type.id];
    if (section.record_size <= type.record_size) continue;
    for (size_t i = 0; i < section.capacity; ++i) {
      std::memcpy(&image.memory()[section.offset + i * type.record_size],
                  &log[section.offset + i * section.record_size], type.record_size);
    }
    header.sections[type.id].record_size = type.record_size;
  }
  return image;
}

}  // namespace gpuguard::log
