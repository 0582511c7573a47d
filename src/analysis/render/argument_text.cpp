#include "analysis/render/argument_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "analysis/diagnose/hints.h"
#include "analysis/render/event_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

using enum log::HintKind;

std::string FreeText(const log::Hint& hint, const log::Event& launch, SiteNamer& namer) {
  const log::Freed& freed = hint.where;
  const bool tensor = freed.block.memory == log::Memory::kTensor;
  return Cat("freed", tensor ? "" : " by " + Printable(namer.heap().Text(freed.api)), " at ",
             namer.Place(freed.site, freed.flags), ", ",
             Count(launch.sequence - std::min(launch.sequence, freed.sequence), "call"),
             " before this ", KindOf(launch.op));
}

std::string FateOfTensor(const log::Hint& hint, const log::Event& launch, SiteNamer& namer) {
  const log::Freed& freed = hint.where;
  if (freed.block.graph_pool != 0) return ", in a graph's pool";
  if (freed.sequence == 0) return "";
  if (freed.sequence <= launch.sequence) return " and " + FreeText(hint, launch, namer);
  return Cat("; freed at ", namer.Place(freed.site, freed.flags), " once this was queued");
}

template <class Real>
std::string RealText(Real value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

}  // namespace

std::string_view NameOf(log::HintKind kind) {
  constexpr std::string_view kNames[] = {
      "null",    "freed",      "freed-since-capture",    "no-peer-access", "other-device", "host",
      "unknown", "misaligned", "misaligned-for-vectors", "large-block",    "tensor"};
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kNames) ? kNames[index] : "other";
}

std::string Predicate(const log::Hint& hint, const log::Event& launch, SiteNamer& namer) {
  const log::Allocation& block = hint.where.block;
  const uint64_t offset = hint.value - block.address;
  const bool tensor = block.memory == log::Memory::kTensor;
  const std::string_view noun = tensor ? "a tensor" : "a block";
  const auto allocated = [&] {
    return (tensor ? "made at " : "allocated at ") + namer.Place(block.site, block.flags);
  };
  const auto a_block = [&] { return Cat(noun, " of ", HumanBytes(block.bytes), ' ', allocated()); };
  switch (hint.kind) {
    case kNull:
      return hint.value == 0 ? "is null" : Cat("is null plus ", hint.value);
    case kFreed:
      return Cat("points into ", a_block(), " and ", FreeText(hint, launch, namer));
    case kFreedSinceCapture:
      return Cat("points into ", a_block(), " and, since the capture, ",
                 FreeText(hint, launch, namer));
    case kNoPeerAccess:
    case kOtherDevice:
      return Cat("points into ", noun, " on GPU ", block.device, ", ", allocated(),
                 hint.kind == kNoPeerAccess ? "; peer access from GPU " : "; check that GPU ",
                 launch.device, hint.kind == kNoPeerAccess ? " is off" : " was given access");
    case kHost:
      return Cat("points to host memory that is not pinned (", Hex(hint.value), ')');
    case kUnknown:
      return Cat("points to no known allocation (", Hex(hint.value), ')');
    case kMisalignedForType:
    case kMisalignedForVectors:
      return Cat("is aligned to ", AlignmentOf(hint.value), " only, too little for ",
                 hint.kind == kMisalignedForType ? "its type" : "a vector load", ": offset ",
                 offset, " in ", a_block());
    case kLargeBlock:
      return Cat("points into ", a_block(), ", where a 32-bit index or offset can wrap");
    case kTensor:
      return Cat("points into ", a_block(), FateOfTensor(hint, launch, namer));
  }
  return "is odd";
}

std::string HintText(const log::Hint& hint, const diagnose::Suspect& suspect, SiteNamer& namer) {
  const log::Event& launch = suspect.calls.shown;
  const auto names_its_tensor = [&hint](const log::Hint& other) {
    return other.argument == hint.argument && other.offset == hint.offset &&
           other.where.block.memory == log::Memory::kTensor;
  };
  if ((hint.kind == kFreed || hint.kind == kFreedSinceCapture) && !names_its_tensor(hint) &&
      std::ranges::any_of(suspect.hints, names_its_tensor)) {
    return Cat("that tensor's segment was ", FreeText(hint, launch, namer));
  }
  const auto parameters = ParametersOf(launch.kernel, suspect.arguments.layout, namer.heap());
  const std::string type = hint.argument < parameters.size() ? parameters[hint.argument].type : "";
  return Cat("argument ", hint.argument + 1,
             type.empty() ? "" : Cat(" (", Printable(Shorten(type, 40)), ')'),
             hint.in_struct != 0 ? Cat(", at byte ", hint.offset, ", ") : " ",
             Predicate(hint, launch, namer),
             hint.before == log::Before::kSame ? "; as in a launch that ended well"
             : hint.before == log::Before::kDifferent
                 ? "; not so in its last launch that ended well"
                 : "");
}

std::string ValueText(const TypedParameter& parameter, std::string_view bytes) {
  if (bytes.empty() || bytes.size() > sizeof(uint64_t)) return {};
  const uint64_t word = WordIn(bytes);
  const std::string& type = parameter.type;
  if (type == "float") return RealText(std::bit_cast<float>(static_cast<uint32_t>(word)));
  if (type == "double") return RealText(std::bit_cast<double>(word));
  if (parameter.is_pointer) return Hex(word);
  if (type.starts_with("unsigned ") || type == "bool") return Cat(word);
  for (const char* name : {"int", "long", "long long", "short", "signed char", "char"}) {
    const size_t spare = 64 - 8 * bytes.size();
    if (type == name) return Cat(static_cast<int64_t>(word << spare) >> spare);
  }
  return Hex(word);
}

std::string ArgumentsText(const diagnose::Suspect& suspect, const log::HeapView& heap) {
  std::vector<std::string> values;
  for (const TypedParameter& parameter :
       ParametersOf(suspect.calls.shown.kernel, suspect.arguments.layout, heap)) {
    const auto bytes = parameter.In(suspect.arguments.bytes);
    const std::string value = ValueText(parameter, bytes.value_or(""));
    values.push_back(!value.empty() ? value
                                    : Cat('{', Count(parameter.place.size, "byte"),
                                          bytes ? "}" : ", not recorded}"));
  }
  return Join(values, ", ");
}

}  // namespace gpuguard::render
