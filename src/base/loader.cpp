#include "base/loader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "base/forks.h"
#include "base/late_load.h"
#include "base/readable.h"
#include "base/text.h"

namespace gpuguard {

// struct dl_find_object and _dl_find_object, which takes no lock. glibc has them from 2.35 on.
struct FoundObject {
  uint64_t flags;
  const char* begin;
  const char* end;
  const link_map* map;
  uint64_t rest[8];
};
[[gnu::weak]] int DlFindObject(uintptr_t address, FoundObject* result) asm("_dl_find_object");

namespace {

// The start of each object that ObjectAt has returned; 0 in a free slot.
constinit std::array<std::atomic<uintptr_t>, 256> watched{};
constinit std::atomic<bool> too_many_to_watch = false;

// The addresses of an unmapped object may since have gone to anything but another object.
__attribute__((no_sanitize("address", "thread"))) bool IsMapped(const link_map& map) {
  constexpr int kMostEntries = 4096;
  bool has_symbols = false;
  for (int i = 0; i < kMostEntries; ++i) {
    const Elf64_Dyn* entry = map.l_ld + i;
    const auto end = reinterpret_cast<uintptr_t>(&entry->d_un);
    if (i == 0 && !IsPageReadable(reinterpret_cast<uintptr_t>(entry))) return false;
    if ((i == 0 || end % kSmallestPageSize < sizeof *entry) && !IsPageReadable(end)) return false;
    if (entry->d_tag == DT_NULL) return has_symbols;
    has_symbols |= entry->d_tag == DT_SYMENT && entry->d_un.d_val == sizeof(Elf64_Sym);
  }
  return false;
}

// Nothing if the program headers are not in the first page, as after some runs of patchelf.
std::optional<LoadedObject> FromElfHeader(const FoundObject& found) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(found.begin);
  if ((IsForkedChild() && !IsPageReadable(reinterpret_cast<uintptr_t>(header))) ||
      std::memcmp(found.begin, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > kSmallestPageSize) {
    return std::nullopt;
  }
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(found.begin + header->e_phoff);
  return LoadedObject{found.map->l_name, found.map->l_addr, {segments, header->e_phnum}};
}

// Calls `visit` with the loader's lock held, until it returns true.
template <class Visit>
void ForEachObject(Visit visit) {
  if (LoaderIsStuck()) return;
  // A child would inherit the lock, and hang in its first dlopen.
  const ForkDelay delay;
  dl_iterate_phdr([](dl_phdr_info* info, size_t,
                     void* data) -> int { return (*static_cast<Visit*>(data))(*info); },
                  &visit);
}

std::optional<LoadedObject> FindObject(uintptr_t address) {
  std::optional<LoadedObject> result;
  if (DlFindObject != nullptr) {
    FoundObject found;
    if (DlFindObject(address, &found) != 0) return std::nullopt;
    result = FromElfHeader(found);
    if (result) return result;
  }
  ForEachObject([&](const dl_phdr_info& info) {
    const LoadedObject object{info.dlpi_name, info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}};
    if (object.Maps(address)) result = object;
    return result.has_value();
  });
  return result;
}

void Watch(const LoadedObject& object) {
  const auto first = std::ranges::find(object.segments, PT_LOAD, &Elf64_Phdr::p_type);
  const uintptr_t start = object.bias + first->p_vaddr;
  if (std::ranges::any_of(watched, [start](const auto& slot) { return slot == start; })) return;
  for (std::atomic<uintptr_t>& slot : watched) {
    if (uintptr_t none = 0; slot == none && slot.compare_exchange_strong(none, start)) return;
  }
  too_many_to_watch = true;
}

}  // namespace

const Elf64_Phdr* LoadedObject::SegmentAt(uintptr_t address) const {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && address - bias - segment.p_vaddr < segment.p_memsz) {
      return &segment;
    }
  }
  return nullptr;
}

bool LoadedObject::Maps(uintptr_t address, size_t size) const {
  const Elf64_Phdr* segment = SegmentAt(address);
  return segment != nullptr && size <= bias + segment->p_vaddr + segment->p_memsz - address;
}

const Elf64_Dyn* LoadedObject::Dynamic() const {
  const auto segment = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (segment == segments.end()) return nullptr;
  return reinterpret_cast<const Elf64_Dyn*>(bias + segment->p_vaddr);
}

const link_map* LinkMaps::After(const link_map* map) const {
  if (late_library != nullptr && map == First()) return late_library;
  if (map == late_library) map = First();
  do {
    map = map->l_next;
  } while (map != nullptr && (map == late_library || (may_be_unmapped_ && !IsMapped(*map))));
  return map;
}

// New objects go to the end of the list. Some of the loads may have been undone, or have gone to
// another namespace, so this can take an old object for a new one, but never the reverse.
size_t LinkMaps::CountOlderThan(uint64_t loads, size_t size) const {
  return loads_ == 0 ? 0 : size - std::min<uint64_t>(size, loads_ - loads);
}

std::optional<LoadedObject> ObjectAt(uintptr_t address) noexcept {
  const std::optional<LoadedObject> object = FindObject(address);
  if (object) Watch(*object);
  return object;
}

std::vector<std::string> ObjectsNamed(std::string_view prefix) {
  std::vector<std::string> names;
  ForEachObject([&](const dl_phdr_info& info) {
    if (BaseName(info.dlpi_name).starts_with(prefix)) names.emplace_back(info.dlpi_name);
    return false;
  });
  return names;
}

void HoldObjects(void (*visit)(const LinkMaps& maps, void* data), void* data) noexcept {
  const bool broken = LoaderIsBroken();
  bool visited = false;
  ForEachObject([&](const dl_phdr_info& info) {
    visit(LinkMaps(info.dlpi_adds, broken), data);
    return visited = true;
  });
  // The lock is stuck, so nothing can change the list.
  if (!visited) visit(LinkMaps(0, true), data);
}

LoadCounts CountLoads() noexcept {
  LoadCounts counts;
  ForEachObject([&](const dl_phdr_info& info) {
    counts = {info.dlpi_adds, info.dlpi_subs};
    return true;
  });
  return counts;
}

void NoteDlclose(const LoadCounts& before) noexcept {
  if (CountLoads().unloads == before.unloads) return;
  bool matters = too_many_to_watch;
  for (std::atomic<uintptr_t>& slot : watched) {
    if (const uintptr_t start = slot; start == 0 || FindObject(start)) continue;
    slot = 0;
    matters = true;
  }
  // An object that was loaded meanwhile may have taken the place of a watched one.
  if (matters || CountLoads().loads != before.loads) ++unload_count;
  ++dlclose_count;
}

}  // namespace gpuguard
