#include "preload/record/bypasses.h"

#include <atomic>
#include <cstdint>

#include "base/at_start.h"
#include "base/loader.h"

namespace gpuguard::preload {
namespace {

constinit std::atomic<void (*)()> finder = nullptr;
constinit std::atomic<uint64_t> checked_at = 0;

}  // namespace

GPUGUARD_AT_START void SetBypassFinder(void (*find)()) noexcept {
  finder = find;
  checked_at = 0;
}

void CheckForBypasses() noexcept {
  if (const auto find = finder.load()) find();
}

void CheckForBypassesIfNewCode() noexcept {
  const uint64_t stamp = LoaderStamp();
  if (checked_at != stamp && checked_at.exchange(stamp) != stamp) CheckForBypasses();
}

}  // namespace gpuguard::preload
