#include "hooks/lookup.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "guard/engine.h"
#include "hooks/library.h"
#include "support/dl_error.h"
#include "support/text.h"

namespace gpuguard::hooks {
namespace {

std::span<Row* const> RowsFor(std::string_view name) {
  if (StartsWithAny(name, {"cuda", "__cuda"})) return CudaRuntimeRows();
  if (StartsWithAny(name, {"hip", "__hip", "_Z24hip"})) return HipRows();
  const bool driver = name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
  return driver ? CudaDriverRows() : std::span<Row* const>();
}

void NoteUnseen(log::Vendor vendor, std::string_view name, const char* why) {
  const bool launches = Contains(name, "Launch") && !Contains(name, "HostFunc");
  std::array<char, 256> text{};
  snprintf(text.data(), text.size(), "%.*s was fetched %s; calls through it are not recorded",
           static_cast<int>(std::min<size_t>(name.size(), 80)), name.data(), why);
  guard::NoteBlindSpot(vendor, launches, text.data());
}

void* Wrap(Row& row, void* real, bool beneath_runtime) {
  const uintptr_t claim = reinterpret_cast<uintptr_t>(real) | (beneath_runtime ? Row::kBeneath : 0);
  for (size_t i = 0; i < kSlots; ++i) {
    uintptr_t seen = 0;
    if (row.slots[i].compare_exchange_strong(seen, claim)) Pin(real);
    if (seen == 0 || seen == claim) return row.thunks()[i];
  }
  NoteUnseen(row.api.vendor, row.api.name, "from more libraries than gpuguard can follow");
  return real;
}

// Whether `real` is this row's function in the library that it comes from.
bool Exports(const Row& row, void* real) {
  return std::ranges::any_of(row.versions, [&](const char* version) {
    return version != nullptr && LookupBeside(real, row.api.name, version) == real;
  });
}

// cuMemAlloc stands for cuMemAlloc_v2, cuLaunchKernel for cuLaunchKernel_ptsz, and so on.
bool IsVariantOf(std::string_view symbol, std::string_view name) {
  return symbol.starts_with(name) && (symbol.size() == name.size() || symbol[name.size()] == '_');
}

bool SubmitsWork(std::string_view name) {
  return StartsWithAny(name, {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset", "hipLaunch",
                              "hipModuleLaunch", "hipExtLaunch", "hipDrvLaunch", "hipMemcpy",
                              "hipExtMemcpy", "hipDrvMemcpy", "hipMemset"});
}

// Where only later forms have rows, the driver's plain name is the form from before CUDA 3.2. Its
// pointers have 32 bits, and a context of any later kind refuses it.
bool IsObsolete(log::Vendor vendor, const char* name, void* real) {
  return vendor == log::Vendor::kCuda && LookupBeside(real, name) == real;
}

// The vendors answer with one of their own exports. Its address tells the ABI and the meaning of
// stream 0 for any version and flags, future ones included, which a list of versions could not.
void* WrapByAddress(log::Vendor vendor, const char* name, void* real) {
  bool hooked = false;
  Row* match = nullptr;
  for (Row* row : RowsFor(name)) {
    if (!IsVariantOf(row->api.name, name)) continue;
    hooked = true;
    if (match == nullptr && Exports(*row, real)) match = row;
  }
  if (match != nullptr) return Wrap(*match, real, vendor == log::Vendor::kCuda);
  if (hooked ? !IsObsolete(vendor, name, real) : SubmitsWork(name)) {
    NoteUnseen(vendor, name, "in a form that gpuguard does not know");
  }
  return real;
}

}  // namespace

const Row* FindRow(std::string_view name) noexcept {
  for (const Row* row : RowsFor(name)) {
    if (row->api.name == name) return row;
  }
  return nullptr;
}

void* WrapSymbol(const char* name, void* real) noexcept {
  if (IsOurs(real)) return real;
  const auto rows = RowsFor(name);
  const auto named = [name](const Row* row) { return std::string_view(row->api.name) == name; };
  const bool one_signature = std::ranges::count_if(rows, named) == 1;
  for (Row* row : rows) {
    // A version that we do not know may have another signature under the same name.
    if (named(row) && (Exports(*row, real) || (one_signature && IsUnversioned(real)))) {
      return Wrap(*row, real, false);
    }
  }
  // Beneath a CUDA runtime of any version, the driver's hooks still see everything.
  if (rows[0]->api.vendor == log::Vendor::kHip || rows[0]->api.layer == guard::Layer::kDriver) {
    NoteUnseen(rows[0]->api.vendor, name, "in a version that gpuguard does not know");
  }
  return real;
}

void WrapFetched(const guard::Call& call) noexcept {
  if (call.name == nullptr || call.out == nullptr || *call.out == 0) return;
  void* real = reinterpret_cast<void*>(*call.out);
  if (IsOurs(real)) return;
  const int saved_errno = errno;
  {
    const DlErrorKeeper keeper;
    *call.out = reinterpret_cast<guard::Address>(WrapByAddress(call.api->vendor, call.name, real));
  }
  errno = saved_errno;
}

}  // namespace gpuguard::hooks
