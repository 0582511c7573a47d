#include "report/argument_text.h"

#include <array>
#include <bit>
#include <charconv>

#include "diagnose/clues.h"
#include "report/event_text.h"
#include "support/text.h"

namespace gpuguard::report {
namespace {

using enum log::ClueKind;

std::string FreeText(const log::Clue& clue, const log::Event& launch, SiteNamer& namer) {
  const log::Freed& freed = clue.where;
  return Cat("freed by ", Printable(namer.heap().Text(freed.api)), " at ",
             namer.Place(freed.site, freed.flags), ", ",
             Count(launch.sequence - std::min(launch.sequence, freed.sequence), "call"),
             " before this ", KindOf(launch.op));
}

template <class Real>
std::string RealText(Real value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

}  // namespace

std::string_view NameOf(log::ClueKind kind) {
  constexpr std::string_view kNames[] = {
      "null", "freed",   "freed-since-capture", "no-peer-access",         "other-device",
      "host", "unknown", "misaligned",          "misaligned-for-vectors", "large-block"};
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kNames) ? kNames[index] : "other";
}

std::string Predicate(const log::Clue& clue, const log::Event& launch, SiteNamer& namer) {
  const log::Allocation& block = clue.where.block;
  const uint64_t offset = clue.value - block.address;
  const auto allocated = [&] { return "allocated at " + namer.Place(block.site, block.flags); };
  const auto a_block = [&] {
    return Cat("a block of ", HumanBytes(block.bytes), ' ', allocated());
  };
  switch (clue.kind) {
    case kNull:
      return clue.value == 0 ? "is null" : Cat("is null plus ", clue.value);
    case kFreed:
      return Cat("points into ", a_block(), " and ", FreeText(clue, launch, namer));
    case kFreedSinceCapture:
      return Cat("points into ", a_block(), " and, since the capture, ",
                 FreeText(clue, launch, namer));
    case kNoPeerAccess:
    case kOtherDevice:
      return Cat("points into a block on GPU ", block.device, ", ", allocated(),
                 clue.kind == kNoPeerAccess ? "; peer access from GPU " : "; check that GPU ",
                 launch.device, clue.kind == kNoPeerAccess ? " is off" : " was given access");
    case kHost:
      return Cat("points to host memory that is not pinned (", Hex(clue.value), ')');
    case kUnknown:
      return Cat("points to no known allocation (", Hex(clue.value), ')');
    case kMisalignedForType:
    case kMisalignedForVectors:
      return Cat("is aligned to ", diagnose::AlignmentOf(clue.value), " only, too little for ",
                 clue.kind == kMisalignedForType ? "its type" : "a vector load", ": offset ",
                 offset, " in ", a_block());
    case kLargeBlock:
      return Cat("points into ", a_block(), ", where a 32-bit index or offset can wrap");
  }
  return "is odd";
}

std::string ClueText(const log::Clue& clue, const diagnose::Suspect& suspect, SiteNamer& namer) {
  const log::Event& launch = suspect.calls.shown;
  const auto parameters =
      diagnose::ParametersOf(launch.kernel, suspect.arguments.layout, namer.heap());
  const std::string type = clue.argument < parameters.size() ? parameters[clue.argument].type : "";
  return Cat("argument ", clue.argument + 1,
             type.empty() ? "" : Cat(" (", Printable(Shorten(type, 40)), ')'),
             clue.in_struct != 0 ? Cat(", at byte ", clue.offset, ", ") : " ",
             Predicate(clue, launch, namer),
             clue.before == log::Before::kSame ? "; as in a launch that ended well"
             : clue.before == log::Before::kDifferent
                 ? "; not so in its last launch that ended well"
                 : "");
}

std::string ValueText(const diagnose::TypedParameter& parameter, std::string_view bytes) {
  if (bytes.empty() || bytes.size() > sizeof(uint64_t)) return {};
  const uint64_t word = diagnose::WordIn(bytes);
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
  for (const diagnose::TypedParameter& parameter :
       diagnose::ParametersOf(suspect.calls.shown.kernel, suspect.arguments.layout, heap)) {
    const auto bytes = parameter.In(suspect.arguments.bytes);
    const std::string value = ValueText(parameter, bytes.value_or(""));
    values.push_back(!value.empty() ? value
                                    : Cat('{', Count(parameter.place.size, "byte"),
                                          bytes ? "}" : ", not recorded}"));
  }
  return Join(values, ", ");
}

}  // namespace gpuguard::report
