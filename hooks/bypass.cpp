#include "hooks/bypass.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "base/dynamic_section.h"
#include "base/imports.h"
#include "base/text.h"
#include "hooks/library.h"
#include "hooks/lookup.h"
#include "hooks/scope.h"
#include "preload/engine/engine.h"
#include "preload/record/bypasses.h"

namespace gpuguard::hooks {
namespace {

struct VendorLibrary {
  Vendor vendor;
  const char* own_symbol;
  std::string_view file;
};
constexpr std::array<VendorLibrary, 2> kVendors = {{
    {Vendor::kCuda, "cuInit", "libcuda.so"},
    {Vendor::kHip, "hipInit", "libamdhip64.so"},
}};

struct Bypass {
  Vendor vendor;
  bool hides_work;
  std::string text;
};

// What is slow to learn about an object.
struct Digest {
  std::vector<std::pair<size_t, size_t>> imports;  // A table of relocations, and an index in it.
  std::array<std::optional<bool>, kVendors.size()> mentions;
};
// A new library can take the address of an old one.
using Digests = std::map<std::tuple<const void*, std::string, size_t, size_t>, Digest>;

constinit std::atomic<bool> dlsym_reached = false;

// Set if calls of `name` that miss us would be missing from the log.
std::optional<Vendor> VendorIfNeeded(std::string_view name) {
  const Row* row = FindRow(name);
  if (row == nullptr) return VendorOfUnknownForm(name);
  const bool needed = IsRecorded(row->api.op) || row->api.op == Op::kLookUp;
  return needed && IsOnlyView(*row) ? std::optional(row->api.vendor) : std::nullopt;
}

Digest MakeDigest(const DynamicSection& dynamic) {
  Digest digest;
  const auto tables = dynamic.Relocations();
  for (size_t table = 0; table < tables.size(); ++table) {
    for (size_t index = 0; index < tables[table].size(); ++index) {
      // A vendor's calls to itself are no imports.
      if (!dynamic.IsImport(tables[table][index])) continue;
      const std::string_view name = dynamic.NameOf(tables[table][index]);
      if (name == "dlsym" || VendorIfNeeded(name)) digest.imports.emplace_back(table, index);
    }
  }
  return digest;
}

bool Mentions(const link_map& map, std::string_view text) {
  const auto object = ObjectAt(reinterpret_cast<uintptr_t>(map.l_ld));
  return object && std::ranges::any_of(object->segments, [&](const Elf64_Phdr& segment) {
           if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) return false;
           const auto* start = reinterpret_cast<const char*>(object->bias + segment.p_vaddr);
           return memmem(start, segment.p_filesz, text.data(), text.size()) != nullptr;
         });
}

// Another thread may be binding it.
__attribute__((no_sanitize("thread"))) void* ReadSlot(uintptr_t slot) {
  void* value = nullptr;
  __builtin_memcpy(&value, reinterpret_cast<const void*>(slot), sizeof(value));
  return value;
}

class Search {
 public:
  explicit Search(const Objects& objects) : objects_(objects) {
    for (size_t i = 0; i < kVendors.size(); ++i) {
      providers_[i] = objects.Providers(kVendors[i].own_symbol, "");
    }
  }

  std::vector<Bypass> Run(Digests& digests);

 private:
  void Examine(size_t place, Digest& digest);
  void ExamineDlsym(size_t place, Digest& digest);
  void Add(size_t place, Vendor vendor, bool hides_work, std::string_view how);

  const Objects& objects_;
  std::array<std::vector<size_t>, kVendors.size()> providers_;
  std::vector<Bypass> found_;
};

void Search::Add(size_t place, Vendor vendor, bool hides_work, std::string_view how) {
  const std::string_view name = BaseName(objects_[place].l_name);
  found_.push_back({vendor, hides_work,
                    Cat(name.empty() ? "the program" : name, ' ', how,
                        "; those calls are not recorded, and memory that they free still counts "
                        "as held")});
}

// Most users of dlsym have nothing to do with a GPU. One that has must name the library to open.
void Search::ExamineDlsym(size_t place, Digest& digest) {
  for (size_t i = 0; i < kVendors.size(); ++i) {
    if (providers_[i].empty() || std::ranges::count(providers_[i], place) != 0) continue;
    std::optional<bool>& mentions = digest.mentions[i];
    if (!mentions) mentions = Mentions(objects_[place], kVendors[i].file);
    if (*mentions) {
      Add(place, kVendors[i].vendor, true,
          "can fetch GPU functions with a dlsym that bypasses gpuguard");
    }
  }
}

void Search::Examine(size_t place, Digest& digest) {
  const DynamicSection dynamic(objects_[place]);
  const auto tables = dynamic.Relocations();
  for (const auto& [table, index] : digest.imports) {
    const Elf64_Rela& relocation = tables[table][index];
    void* bound = ReadSlot(objects_[place].l_addr + relocation.r_offset);
    const auto target = IsOurs(bound) ? std::nullopt : objects_.Holding(bound);
    // A lazy slot points into its own object until its first call.
    if (!target || *target == place) continue;
    const char* name = dynamic.NameOf(relocation);
    const bool in_front = *target < objects_.ours();
    if (std::strcmp(name, "dlsym") == 0) {
      if (!in_front || !dlsym_reached) ExamineDlsym(place, digest);
    } else if (const auto vendor = VendorIfNeeded(name); vendor && FindRow(name) == nullptr) {
      Add(place, *vendor, CanHideWork(name),
          Cat("is linked to ", name, ", which gpuguard does not know"));
    } else if (vendor && !in_front) {
      // An interposer in front of us passes the call on, and we see it then.
      Add(place, *vendor, CanHideWork(name),
          "is bound to GPU functions past gpuguard, as with RTLD_DEEPBIND");
    }
  }
}

std::vector<Bypass> Search::Run(Digests& digests) {
  if (std::ranges::all_of(providers_, &std::vector<size_t>::empty)) return {};
  Digests current;
  for (size_t place = 0; place < objects_.size(); ++place) {
    if (place == objects_.ours()) continue;
    const link_map& map = objects_[place];
    const DynamicSection dynamic(map);
    const auto tables = dynamic.Relocations();
    const Digests::key_type key(map.l_ld, map.l_name, tables[0].size(), tables[1].size());
    auto known = digests.extract(key);
    const auto entry = known ? current.insert(std::move(known)).position
                             : current.emplace(key, MakeDigest(dynamic)).first;
    Examine(place, entry->second);
  }
  digests = std::move(current);
  return std::move(found_);
}

// A lazy slot that has not been bound yet does not count.
bool HasGlibcsDlsym(const link_map& module) {
  const DynamicSection dynamic(module);
  for (const auto table : dynamic.Relocations()) {
    for (const Elf64_Rela& relocation : table) {
      if (!dynamic.IsImport(relocation) || std::strcmp(dynamic.NameOf(relocation), "dlsym") != 0) {
        continue;
      }
      return ReadSlot(module.l_addr + relocation.r_offset) == reinterpret_cast<void*>(GlibcDlsym());
    }
  }
  return false;
}

[[gnu::constructor]] void Register() { preload::SetBypassFinder(FindBypasses); }

}  // namespace

void FindBypasses() noexcept {
  // Taken out while in use, so that a fork in the middle leaves the child nothing half changed.
  static constinit std::atomic<Digests*> kept = nullptr;
  const std::vector<Bypass> found = AskObjects([](const Objects& objects) {
    std::unique_ptr<Digests> digests(kept.exchange(nullptr));
    if (!digests) digests = std::make_unique<Digests>();
    std::vector<Bypass> bypasses = Search(objects).Run(*digests);
    delete kept.exchange(digests.release());
    return bypasses;
  });
  for (const Bypass& one : found) preload::NoteBlindSpot(one.vendor, one.hides_work, one.text);
}

void UndoDlsymBypass(const link_map& module) noexcept {
  const auto named = [&](const VendorLibrary& library) { return Mentions(module, library.file); };
  if (!HasGlibcsDlsym(module) || std::ranges::none_of(kVendors, named)) return;
  const Redirection ours[] = {{"dlsym", reinterpret_cast<void*>(dlsym)},
                              {"dlerror", reinterpret_cast<void*>(dlerror)},
                              {"dlclose", reinterpret_cast<void*>(dlclose)}};
  RedirectImports(module, ours);
}

void NoteDlsymReached() noexcept { dlsym_reached = true; }

}  // namespace gpuguard::hooks
