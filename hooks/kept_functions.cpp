#include "hooks/kept_functions.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/clock.h"
#include "base/dynamic_section.h"
#include "base/late_load.h"
#include "base/mappings.h"
#include "base/readable.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/provider.h"
#include "preload/record/blind_spots.h"

namespace gpuguard::hooks {
namespace {

// The hooked functions of a vendor's lowest library, beneath which no hook sees a call.
class VendorFunctions {
 public:
  explicit VendorFunctions(Vendor vendor) {
    const bool cuda = vendor == Vendor::kCuda;
    void* const init = InAnyLibrary(cuda ? "cuInit" : "hipInit", "");
    const auto library = ObjectAt(reinterpret_cast<uintptr_t>(init));
    if (!library) return;
    // Wrapping would pin it, which must not be done while the objects are held.
    Pin(init);
    dynamic_ = library->Dynamic();
    const DynamicSection exports(library->bias, library->Dynamic());
    for (const Row& row : cuda ? CudaDriverRows() : HipRows()) {
      if (const auto found = exports.Find(row.api.name, "")) {
        rows_.emplace(~reinterpret_cast<Address>(found->address), &row);
      }
    }
    if (rows_.empty()) return;
    lowest_ = ~rows_.rbegin()->first;
    highest_ = ~rows_.begin()->first;
  }

  bool empty() const { return rows_.empty(); }
  bool AreOf(const link_map& map) const { return map.l_ld == dynamic_; }

  const Row* At(Address address) const {
    if (address < lowest_ || address > highest_) return nullptr;
    const auto known = rows_.find(~address);
    return known != rows_.end() ? known->second : nullptr;
  }

 private:
  const void* dynamic_ = nullptr;
  std::map<Address, const Row*> rows_;  // Inverted, so that a search does not find our own.
  Address lowest_ = 0;
  Address highest_ = 0;
};

__attribute__((no_sanitize("address", "thread"))) void WrapPointersIn(
    uintptr_t begin, uintptr_t end, const VendorFunctions& functions) {
  for (uintptr_t at = begin; at + sizeof(Address) <= end; at += sizeof(Address)) {
    if ((at == begin || at % kSmallestPageSize == 0) && !IsPageReadable(at)) return;
    auto* word = reinterpret_cast<Address*>(at);
    const Row* row = functions.At(*word);
    if (row == nullptr) continue;
    Call fetched{.api = &row->api};
    fetched.name = row->api.name;
    fetched.out = word;
    WrapFetched(fetched);
  }
}

void WrapInVariables(const VendorFunctions& functions) {
  HoldObjects([&](const LinkMaps& maps) {
    for (const link_map* map = maps.First(); map != nullptr; map = maps.After(map)) {
      const auto object = ObjectAt(reinterpret_cast<uintptr_t>(map->l_ld));
      if (!object || map == late_library || functions.AreOf(*map)) continue;
      const auto fixed = std::ranges::find(object->segments, PT_GNU_RELRO, &Elf64_Phdr::p_type);
      const uintptr_t fixed_end =
          fixed != object->segments.end() ? fixed->p_vaddr + fixed->p_memsz : 0;
      for (const Elf64_Phdr& segment : object->segments) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
        const uintptr_t begin = object->bias + std::max<uintptr_t>(segment.p_vaddr, fixed_end);
        WrapPointersIn((begin + sizeof(Address) - 1) & -sizeof(Address),
                       object->bias + segment.p_vaddr + segment.p_memsz, functions);
      }
    }
  });
}

// Calls `visit` with the address and words of each anonymous page in memory, but for this thread's
// stack. False if they cannot all be read, or not in time.
template <class Visit>
bool ForEachHeapPage(Visit visit) {
  constexpr uint64_t kPatienceNs = 2'000'000'000;
  constexpr size_t kPagesAtOnce = 1024;
  const uint64_t start_ns = Now(CLOCK_MONOTONIC);
  const uintptr_t page_size = getpagesize();
  std::array<Address, kSmallestPageSize / sizeof(Address)> words{};
  std::array<unsigned char, kPagesAtOnce> resident{};
  const auto stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const std::vector<Mapping> mappings = ReadMappings();
  for (const auto& [begin, end, readable, executable, path] : mappings) {
    if (!readable || !path.empty() || (begin <= stack && stack < end)) continue;
    for (uintptr_t first = begin; first < end; first += kPagesAtOnce * page_size) {
      if (Now(CLOCK_MONOTONIC) - start_ns > kPatienceNs) return false;
      const size_t size = std::min(end - first, kPagesAtOnce * page_size);
      // It fails if some have been unmapped meanwhile, and then all are tried.
      if (mincore(reinterpret_cast<void*>(first), size, resident.data()) != 0) resident.fill(1);
      for (size_t at = 0; at < size; at += sizeof words) {
        if ((resident[at / page_size] & 1) == 0) continue;
        if (CopyIfReadable(words.data(), first + at, sizeof words)) {
          visit(first + at, words);
        } else if (errno != EFAULT) {
          return false;
        }
      }
    }
  }
  return !mappings.empty();
}

}  // namespace

void WrapKeptFunctions() {
  for (const Vendor vendor : {Vendor::kCuda, Vendor::kHip}) {
    if (const VendorFunctions functions(vendor); !functions.empty()) WrapInVariables(functions);
  }
}

void LookForKeptFunctions() {
  for (const Vendor vendor : {Vendor::kCuda, Vendor::kHip}) {
    const VendorFunctions functions(vendor);
    if (functions.empty()) continue;
    const bool searched = ForEachHeapPage([&](uintptr_t page, std::span<const Address> words) {
      for (const Address word : words) {
        const Row* row = functions.At(word);
        // A library's zeroed variables are anonymous memory too.
        if (row != nullptr && CanHideWork(row->api.name) && !ObjectAt(page)) {
          NoteUnseen(vendor, row->api.name, "before gpuguard.enable()");
        }
      }
    });
    if (searched) continue;
    preload::NoteBlindSpot(
        vendor, true,
        "memory could not be searched for GPU functions that were fetched before "
        "gpuguard.enable(); calls through them are not recorded");
  }
}

}  // namespace gpuguard::hooks
