#include "preload/throw/lsda.h"

#include "preload/throw/reader.h"

namespace gpuguard::unwind {
namespace {

// Far more than any function has handlers around one call; a longer chain is a loop.
constexpr int kLongestChain = 1024;

// A type and its name may each lie in another module.
std::optional<Module> OwnerOf(const Module& likely, uintptr_t address) {
  return likely.DataAt(address).empty() ? Module::Containing(address) : likely;
}

bool IsReadableType(const Module& module, uintptr_t address) {
  const std::optional<Module> owner = OwnerOf(module, address);
  if (!owner || address % alignof(TypeInfo) != 0) return false;
  const auto name = reinterpret_cast<uintptr_t>(Reader(*owner, address).Fixed<TypeInfo>().name);
  const std::optional<Module> namer = OwnerOf(*owner, name);
  return namer && !Reader(*namer, name).Text().empty();
}

}  // namespace

Lsda::Lsda(const Module& module, const FrameEntry& entry)
    : module_(module), function_(entry.begin), landing_pad_base_(entry.begin) {
  Reader reader(module_, entry.lsda);
  if (const uint8_t encoding = reader.Byte(); encoding != Reader::kOmitted) {
    landing_pad_base_ = reader.Pointer(encoding);
  }
  type_encoding_ = reader.Byte();
  if (type_encoding_ != Reader::kOmitted) {
    const uint64_t distance = reader.Uleb();
    types_end_ = reader.address() + distance;
  }
  call_site_encoding_ = reader.Byte();
  const uint64_t length = reader.Uleb();
  call_sites_ = reader.address();
  actions_ = reader.ok() ? call_sites_ + length : call_sites_;
}

template <class Predicate>
std::optional<Lsda::CallSite> Lsda::FindCallSite(Predicate wanted) const {
  for (Reader reader(module_, call_sites_); reader.address() < actions_;) {
    CallSite site{};
    site.begin = function_ + reader.Number(call_site_encoding_);
    site.end = site.begin + reader.Number(call_site_encoding_);
    const uint64_t pad = reader.Number(call_site_encoding_);
    site.landing_pad = pad != 0 ? landing_pad_base_ + pad : 0;
    site.action = reader.Uleb();
    if (!reader.ok()) break;
    if (wanted(site)) return site;
  }
  return std::nullopt;
}

std::optional<const TypeInfo*> Lsda::TypeAt(uint64_t index) const {
  if (types_end_ == 0) return std::nullopt;
  const uint8_t format = type_encoding_ & 0x07;
  const uint64_t width = format == 0x02 ? 2 : format == 0x03 ? 4 : 8;
  Reader reader(module_, types_end_ - index * width);
  const uintptr_t type = reader.Pointer(type_encoding_);
  if (!reader.ok() || (type != 0 && !IsReadableType(module_, type))) return std::nullopt;
  return reinterpret_cast<const TypeInfo*>(type);
}

bool Lsda::SpecificationAllows(int64_t filter, const TypeInfo* thrown,
                               TypeIdentity identity) const {
  if (types_end_ == 0) return false;
  Reader list(module_, types_end_ - filter - 1);
  while (const uint64_t index = list.Uleb()) {
    const TypeInfo* allowed = TypeAt(index).value_or(nullptr);
    if (allowed == nullptr) break;
    if (Catches(*allowed, thrown, identity)) return true;
  }
  return false;
}

Action Lsda::FindAction(uintptr_t pc, const TypeInfo* thrown, TypeIdentity identity) const {
  const std::optional<CallSite> site =
      FindCallSite([pc](const CallSite& each) { return each.begin <= pc && pc < each.end; });
  // Leaving a call out of the table is how g++ writes noexcept.
  if (!site) return {Action::kTerminate};
  if (site->landing_pad == 0) return {Action::kPass};
  if (site->action == 0) return {Action::kCleanUp, site->landing_pad};

  Action unmatched{Action::kPass};
  Reader record(module_, actions_ + site->action - 1);
  for (int i = 0; i < kLongestChain; ++i) {
    const int64_t filter = record.Sleb();
    if (filter == 0) {
      unmatched = {Action::kCleanUp, site->landing_pad};
    } else if (filter < 0) {
      if (!SpecificationAllows(filter, thrown, identity)) return {Action::kTerminate};
    } else if (const std::optional<const TypeInfo*> handler = TypeAt(filter); !handler) {
      return {Action::kTerminate};
    } else if (*handler == nullptr || Catches(**handler, thrown, identity)) {
      return {Action::kCatch, site->landing_pad, *handler};
    }
    const uintptr_t link = record.address();
    const int64_t distance = record.Sleb();
    if (!record.ok()) break;
    if (distance == 0) return unmatched;
    record = Reader(module_, link + distance);
  }
  return {Action::kTerminate};
}

bool Lsda::IsLandingPad(uintptr_t address) const {
  return FindCallSite([address](const CallSite& site) { return site.landing_pad == address; })
      .has_value();
}

}  // namespace gpuguard::unwind
