#include "hooks/bypass.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <string>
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

// What is slow to learn about an object, and does not change while it is loaded.
struct Digest {
  const link_map* map = nullptr;
  std::array<bool, kVendors.size()> provides{};
  std::array<std::optional<bool>, kVendors.size()> mentions{};
  // Its imports of dlsym and of GPU functions, once a vendor's library is loaded.
  std::optional<std::vector<const Elf64_Rela*>> imports{};
};
struct Digests {
  uint64_t loads = 0;            // LinkMaps::loads() at the last search.
  std::vector<Digest> by_place;  // As the objects were then.
};

constinit std::atomic<bool> dlsym_reached = false;

// Set if calls of `name` that miss us would be missing from the log.
std::optional<Vendor> VendorIfNeeded(std::string_view name) {
  const Row* row = FindRow(name);
  if (row == nullptr) return VendorOfUnknownForm(name);
  const bool needed = IsRecorded(row->api.op) || row->api.op == Op::kLookUp;
  return needed && IsOnlyView(*row) ? std::optional(row->api.vendor) : std::nullopt;
}

std::vector<const Elf64_Rela*> ImportsOfInterest(const link_map& map) {
  const DynamicSection dynamic(map);
  std::vector<const Elf64_Rela*> imports;
  for (const auto table : dynamic.Relocations()) {
    for (const Elf64_Rela& relocation : table) {
      // A vendor's calls to itself are no imports.
      if (!dynamic.IsImport(relocation)) continue;
      const std::string_view name = dynamic.NameOf(relocation);
      if (name == "dlsym" || VendorIfNeeded(name)) imports.push_back(&relocation);
    }
  }
  return imports;
}

// Drops the digests of objects that have gone, and reads only the objects that are new.
void Update(Digests& digests, const Objects& objects) {
  std::vector<Digest>& list = digests.by_place;
  const size_t older = objects.list().CountOlderThan(digests.loads, objects.size());
  size_t place = 0;
  for (Digest& digest : list) {
    if (place == older || digest.map != &objects[place]) continue;
    if (&digest != &list[place]) list[place] = std::move(digest);
    ++place;
  }
  list.resize(place);
  for (; place < objects.size(); ++place) {
    Digest& digest = list.emplace_back(Digest{&objects[place]});
    const DynamicSection dynamic(objects[place]);
    for (size_t i = 0; i < kVendors.size(); ++i) {
      digest.provides[i] = place > objects.ours() && dynamic.Find(kVendors[i].own_symbol, "");
    }
  }
  digests.loads = objects.list().loads();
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
  explicit Search(const Objects& objects) : objects_(objects) {}

  std::vector<Bypass> Run(Digests& digests);

 private:
  void Examine(size_t place, Digest& digest);
  void ExamineDlsym(size_t place, Digest& digest);
  void Add(size_t place, Vendor vendor, bool hides_work, std::string_view how);

  const Objects& objects_;
  std::array<bool, kVendors.size()> vendor_is_loaded_{};
  std::vector<Bypass> found_;
};

void Search::Add(size_t place, Vendor vendor, bool hides_work, std::string_view how) {
  const std::string_view name = BaseName(objects_[place].l_name);
  found_.push_back({vendor, hides_work,
                    Cat(name.empty() ? "the program" : name, ' ', how,
                        "; those calls are not recorded, and memory that they free still counts "
                        "as held")});
}

// Most users of dlsym have nothing to do with a GPU. One that does holds the vendor's file name.
void Search::ExamineDlsym(size_t place, Digest& digest) {
  for (size_t i = 0; i < kVendors.size(); ++i) {
    if (!vendor_is_loaded_[i] || digest.provides[i]) continue;
    std::optional<bool>& mentions = digest.mentions[i];
    if (!mentions) mentions = Mentions(objects_[place], kVendors[i].file);
    if (*mentions) {
      Add(place, kVendors[i].vendor, true,
          "can fetch GPU functions with a dlsym that bypasses gpuguard");
    }
  }
}

void Search::Examine(size_t place, Digest& digest) {
  if (!digest.imports) digest.imports = ImportsOfInterest(objects_[place]);
  for (const Elf64_Rela* relocation : *digest.imports) {
    void* bound = ReadSlot(objects_[place].l_addr + relocation->r_offset);
    const auto target = IsOurs(bound) ? std::nullopt : objects_.Holding(bound);
    // A lazy slot points into its own object until its first call.
    if (!target || *target == place) continue;
    const char* name = DynamicSection(objects_[place]).NameOf(*relocation);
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
  Update(digests, objects_);
  for (const Digest& digest : digests.by_place) {
    for (size_t i = 0; i < kVendors.size(); ++i) vendor_is_loaded_[i] |= digest.provides[i];
  }
  if (std::ranges::count(vendor_is_loaded_, true) == 0) return {};
  for (size_t place = 0; place < objects_.size(); ++place) {
    if (place != objects_.ours()) Examine(place, digests.by_place[place]);
  }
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
