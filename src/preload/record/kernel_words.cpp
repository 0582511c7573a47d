#include "preload/record/kernel_words.h"

#include <algorithm>

#include "base/function_name.h"
#include "base/large_stack.h"
#include "base/text.h"

namespace gpuguard::preload {
namespace {

// An unsigned one may be a CUdeviceptr or a uintptr_t.
bool IsNumber(std::string_view type) {
  return type == "long" || type == "long long" || type == "double";
}

}  // namespace

std::optional<std::vector<std::string>> ParameterTypesOf(const Call& call,
                                                         std::string_view mangled) {
  if (call.api->layer == Layer::kDriver && !call.beneath_runtime) return std::nullopt;
  // Numba's names have a version for their first ABI tag.
  if (ContainsAny(mangled, {"B2v", "B3v", "B4v", "B5v"})) return std::nullopt;
  std::optional<std::vector<std::string>> types;
  RunOnLargeStack([&] {
    const std::string name = Demangle(std::string(mangled));
    if (name.ends_with(')')) types = ParameterTypes(name);
  });
  // A pack that the demangler has left whole stands for any number.
  const auto is_pack = [](std::string_view type) { return type.ends_with("..."); };
  return types && std::ranges::none_of(*types, is_pack) ? types : std::nullopt;
}

const KernelWords::Parameters& KernelWords::ParametersOf(const Call& call,
                                                         const ThreadState& thread) {
  const std::pair key(thread.event.kernel, thread.layout);
  std::unique_lock lock(session_.mutex);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  lock.unlock();
  Parameters parameters;
  const std::string mangled(thread.kernel->mangled);
  if (thread.layout != nullptr && !thread.layout->parameters.empty()) {
    RunOnLargeStack(
        [&] { parameters = gpuguard::ParametersOf(mangled, thread.layout->parameters); });
  } else if (const auto types = ParameterTypesOf(call, mangled)) {
    // A driver before CUDA 12.4 gives no layout, but a pointer's size is known.
    for (const std::string& type : *types) {
      const bool pointer = IsPointerType(type);
      parameters.push_back({{UINT32_MAX, static_cast<uint16_t>(pointer ? 8 : 0)}, type, pointer});
    }
  }
  lock.lock();
  return known_.try_emplace(key, std::move(parameters)).first->second;
}

std::vector<KernelWord> KernelWords::Of(const Call& call, const ThreadState& thread) {
  std::vector<KernelWord> words;
  if (thread.kernel == nullptr) return words;
  const Parameters& parameters = ParametersOf(call, thread);
  const auto* pointers = reinterpret_cast<const char* const*>(call.arguments);
  for (size_t index = 0; index < parameters.size(); ++index) {
    const TypedParameter& parameter = parameters[index];
    if (pointers != nullptr && pointers[index] == nullptr) break;
    if (IsNumber(parameter.type)) continue;
    const std::string_view bytes = pointers != nullptr
                                       ? std::string_view(pointers[index], parameter.place.size)
                                       : parameter.In(thread.arguments.bytes).value_or("");
    for (uint16_t at = 0; at + sizeof(Address) <= bytes.size(); at += sizeof(Address)) {
      words.push_back({WordIn(bytes.substr(at)),
                       pointers != nullptr ? reinterpret_cast<Address>(&bytes[at]) : 0,
                       static_cast<uint16_t>(index), at, parameter.is_pointer,
                       bytes.size() > sizeof(Address)});
    }
  }
  return words;
}

bool WasNullBefore(const log::Snapshot& log, uint64_t sequence, const KernelWord& word,
                   const ThreadState& thread) {
  if (!word.is_pointer || thread.layout == nullptr ||
      word.argument >= thread.layout->parameters.size()) {
    return false;
  }
  const auto launch =
      std::find_if(log.events.rbegin(), log.events.rend(), [&](const log::Event& event) {
        return event.sequence <= sequence && event.op == Op::kLaunch &&
               event.kernel == thread.event.kernel;
      });
  const auto arguments =
      launch != log.events.rend() ? log.details.ArgumentsOf(*launch) : std::nullopt;
  const TypedParameter parameter{thread.layout->parameters[word.argument], {}};
  const auto bytes = arguments ? parameter.In(arguments->bytes) : std::nullopt;
  return bytes && WordIn(*bytes) == 0;
}

}  // namespace gpuguard::preload
