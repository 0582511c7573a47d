#include "hooks/lookup.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "base/at_start.h"
#include "base/text.h"
#include "hooks/library.h"
#include "hooks/provider.h"
#include "preload/engine/engine.h"

namespace gpuguard::hooks {
namespace {

GPUGUARD_AT_START std::span<const Row> RowsFor(std::string_view name) {
  if (StartsWithAny(name, {"cuda", "__cuda"})) return CudaRuntimeRows();
  if (StartsWithAny(name, {"hip", "__hip", "_Z24hip"})) return HipRows();
  const bool driver = name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
  return driver ? CudaDriverRows() : std::span<const Row>();
}

bool SubmitsWork(std::string_view name) {
  return ContainsAny(name, {"Launch", "Memcpy", "Memset"}) && !Contains(name, "Node");
}

void* Wrap(const Row& row, void* real, bool beneath_runtime) {
  const Row::Entries entries = row.entries();
  const uintptr_t claim = reinterpret_cast<uintptr_t>(real) | (beneath_runtime ? kBeneath : 0);
  for (size_t i = 0; i < kSlots; ++i) {
    uintptr_t seen = 0;
    if (entries.slots[i].compare_exchange_strong(seen, claim)) Pin(real);
    if (seen == 0 || seen == claim) return entries.thunks[i];
  }
  NoteUnseen(row.api.vendor, row.api.name, "from more libraries than gpuguard can follow");
  return real;
}

// Whether `real` is this row's function in the library that it comes from.
bool Exports(const Row& row, void* real) {
  return std::ranges::any_of(row.entries().versions, [&](const char* version) {
    const auto found = version != nullptr ? AsExport(real, row.api.name, version) : std::nullopt;
    return found && (found->versioned || *version == '\0');
  });
}

// cuMemAlloc stands for cuMemAlloc_v2, cuLaunchKernel for cuLaunchKernel_ptsz, and so on; HIP's
// revisions end in R0600 and the like.
bool IsVariantOf(std::string_view symbol, std::string_view name) {
  return symbol.starts_with(name) &&
         (symbol.size() == name.size() || StartsWithAny(symbol.substr(name.size()), {"_", "R0"}));
}

// Where only later forms have rows, the driver's plain name is the form from before CUDA 3.2. Its
// pointers have 32 bits, and a context of any later kind refuses it.
bool IsObsolete(Vendor vendor, const char* name, void* real) {
  return vendor == Vendor::kCuda && AsExport(real, name, "");
}

// The vendors answer with one of their own exports. Its address tells the ABI and the meaning of
// stream 0 for any version and flags, future ones included, which a list of versions could not.
void* WrapByAddress(Vendor vendor, const char* name, void* real) {
  bool hooked = false;
  const Row* match = nullptr;
  for (const Row& row : RowsFor(name)) {
    if (!IsVariantOf(row.api.name, name)) continue;
    hooked = true;
    if (match == nullptr && Exports(row, real)) match = &row;
  }
  if (match != nullptr) return Wrap(*match, real, vendor == Vendor::kCuda);
  if (hooked ? !IsObsolete(vendor, name, real) : SubmitsWork(name)) {
    NoteUnseen(vendor, name, "in a form that gpuguard does not know");
  }
  return real;
}

}  // namespace

GPUGUARD_AT_START const Row* FindRow(std::string_view name) noexcept {
  for (const Row& row : RowsFor(name)) {
    if (row.api.name == name) return &row;
  }
  return nullptr;
}

void NoteUnseen(Vendor vendor, std::string_view name, const char* why) noexcept {
  std::array<char, 256> text{};
  snprintf(text.data(), text.size(), "%.*s was fetched %s; calls through it are not recorded",
           static_cast<int>(std::min<size_t>(name.size(), 80)), name.data(), why);
  preload::NoteBlindSpot(vendor, CanHideWork(name), text.data());
}

bool IsOnlyView(const Row& row) noexcept {
  return row.api.vendor == Vendor::kHip || row.api.layer == Layer::kDriver;
}

bool CanHideWork(std::string_view name) noexcept {
  return (SubmitsWork(name) && !Contains(name, "HostFunc")) ||
         ContainsAny(name, {"GetProcAddress", "GetDriverEntryPoint"});
}

std::optional<Vendor> VendorOfUnknownForm(std::string_view name) noexcept {
  const auto rows = RowsFor(name);
  if (rows.empty() || !IsOnlyView(rows[0]) || FindRow(name) != nullptr) return std::nullopt;
  const std::string_view stem = name.substr(0, name.find("_v"));
  const bool hooked =
      std::ranges::any_of(rows, [&](const Row& row) { return IsVariantOf(row.api.name, stem); });
  // A plain name whose later forms have rows is obsolete.
  const bool matters = hooked ? stem != name : SubmitsWork(name);
  return matters ? std::optional(rows[0].api.vendor) : std::nullopt;
}

void NoteIfUnknownForm(const char* name) noexcept {
  const auto vendor = VendorOfUnknownForm(name);
  if (vendor && InAnyLibrary(name, "") != nullptr) {
    NoteUnseen(*vendor, name, "in a form that gpuguard does not know");
  }
}

void* WrapSymbol(const char* name, void* real) noexcept {
  if (IsOurs(real)) return real;
  const auto rows = RowsFor(name);
  const auto named = [name](const Row& row) { return std::string_view(row.api.name) == name; };
  const bool one_signature = std::ranges::count_if(rows, named) == 1;
  // Another preload's dlsym may answer with a function that is no export at all.
  const auto exported = AsExport(real, name, "");
  const bool unversioned = !exported || !exported->versioned;
  for (const Row& row : rows) {
    // A version that we do not know may have another signature under the same name.
    if (named(row) && (Exports(row, real) || (one_signature && unversioned))) {
      return Wrap(row, real, false);
    }
  }
  if (IsOnlyView(rows[0])) {
    NoteUnseen(rows[0].api.vendor, name, "in a version that gpuguard does not know");
  }
  return real;
}

void WrapFetched(const Call& call) noexcept {
  if (call.name == nullptr || call.out == nullptr || *call.out == 0) return;
  void* real = reinterpret_cast<void*>(*call.out);
  if (IsOurs(real)) return;
  const int saved_errno = errno;
  *call.out = reinterpret_cast<Address>(WrapByAddress(call.api->vendor, call.name, real));
  errno = saved_errno;
}

}  // namespace gpuguard::hooks
