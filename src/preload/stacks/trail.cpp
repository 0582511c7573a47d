#include "preload/stacks/trail.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <span>

namespace gpuguard::stacks {
namespace {

// Returns how many it has copied. process_vm_readv would pin a page for each word, and take forty
// times as long. The raw calls keep another preload from naming some other process.
size_t Gather(std::span<const iovec> words, void* to) {
  const iovec buffer{to, words.size() * sizeof(uint64_t)};
  const long bytes = syscall(SYS_process_vm_writev, syscall(SYS_gettid), words.data(), words.size(),
                             &buffer, 1UL, 0UL);
  return std::max(bytes, 0L) / sizeof(uint64_t);
}

}  // namespace

void Trail::Add(uintptr_t address, uint64_t value) {
  if (std::ranges::find(words_, address, &Word::address) == words_.end()) {
    words_.push_back({address, value});
  }
}

bool TrailCheck::IsPossible() {
  uint64_t word = 0;
  uint64_t copy = 0;
  const iovec place{&word, sizeof word};
  return Gather({&place, 1}, &copy) == 1;
}

void TrailCheck::Clear() {
  places_.clear();
  expected_.clear();
}

void TrailCheck::Add(uintptr_t address, uint64_t value) {
  places_.push_back({reinterpret_cast<void*>(address), sizeof value});
  expected_.push_back(value);
}

void TrailCheck::Add(const Trail& trail) {
  for (const auto& [address, value] : trail.words_) Add(address, value);
}

size_t TrailCheck::Run() {
  found_.resize(words());
  size_t copied = 0;
  while (copied < words()) {
    const size_t wanted = std::min<size_t>(words() - copied, IOV_MAX);
    const size_t got = Gather(std::span(places_).subspan(copied, wanted), &found_[copied]);
    copied += got;
    if (got < wanted) break;
  }
  return std::ranges::mismatch(std::span(found_).first(copied), expected_).in2 - expected_.begin();
}

}  // namespace gpuguard::stacks
