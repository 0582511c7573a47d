#include "analysis/diagnose/assertion.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

using Tokens = std::vector<std::string>;
using Bindings = std::map<std::string, Tokens, std::less<>>;

bool Take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool Take(std::string_view& text, uint32_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

bool Take(std::string_view& text, std::array<uint32_t, 3>& index) {
  return Take(text, index[0]) && Take(text, ",") && Take(text, index[1]) && Take(text, ",") &&
         Take(text, index[2]);
}

// `FILE:LINE: FUNCTION`. Both the file and the function may hold colons.
bool ParsePlace(std::string_view text, Assertion& assertion) {
  for (size_t colon = 0; (colon = text.find(':', colon)) != std::string_view::npos; ++colon) {
    std::string_view rest = text.substr(colon + 1);
    if (!Take(rest, assertion.line) || !(rest.empty() || Take(rest, ": "))) continue;
    assertion.file = text.substr(0, colon);
    assertion.function = rest;
    return true;
  }
  return false;
}

// nvcc, GCC and the demangler each spell it their own way.
std::string WithoutAnonymousScopes(std::string_view name) {
  std::string text(name);
  for (const std::string_view scope : {"<unnamed>::", "{anonymous}::", "(anonymous namespace)::"}) {
    for (size_t at = 0; (at = text.find(scope, at)) != std::string::npos;) {
      text.erase(at, scope.size());
    }
  }
  return text;
}

// Names and numbers, and each mark of a pointer or a reference. Commas are kept too.
Tokens TokensOf(std::string_view types) {
  std::string spaced;
  for (const char letter : types) {
    const bool is_mark = letter == '*' || letter == '&' || letter == ',';
    spaced += is_mark ? Cat(' ', letter, ' ') : Cat(letter);
  }
  return Words(spaced, " <>():");
}

// From `T = float; int N = 4`.
Bindings BindingsOf(std::string_view list) {
  Bindings bindings;
  for (const std::string& binding : Words(list, ";")) {
    const size_t equals = binding.find(" = ");
    const Tokens left = TokensOf(std::string_view(binding).substr(0, equals));
    if (equals != std::string::npos && !left.empty()) {
      bindings[left.back()] = TokensOf(std::string_view(binding).substr(equals + 3));
    }
  }
  return bindings;
}

// A form in which `const long unsigned int *` and `unsigned long const*` are equal.
std::vector<Tokens> Canonical(std::string_view parameters, const Bindings& bindings) {
  std::vector<Tokens> types(1);
  for (const std::string& word : TokensOf(parameters)) {
    const auto bound = bindings.find(word);
    for (const std::string& token : bound != bindings.end() ? bound->second : Tokens{word}) {
      if (token == ",") {
        types.emplace_back();
      } else if (!Contains(" const volatile __restrict__ struct ", Cat(' ', token, ' '))) {
        types.back().push_back(token);
      }
    }
  }
  for (Tokens& type : types) {
    const bool is_sized = std::ranges::any_of(type, [](const std::string& token) {
      return token == "long" || token == "short" || token == "unsigned";
    });
    if (is_sized) std::erase(type, "int");
    std::ranges::sort(type);
  }
  return types;
}

// Nothing unless `signature` ends in a list of parameters.
std::optional<std::string_view> ParametersOf(std::string_view signature) {
  if (!signature.ends_with(')')) return std::nullopt;
  int depth = 0;
  for (size_t at = signature.size(); at-- > 0;) {
    depth += signature[at] == ')' ? 1 : signature[at] == '(' ? -1 : 0;
    if (depth == 0) return signature.substr(at);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Assertion> ParseAssertion(std::string_view line) {
  constexpr std::string_view kBlock = ": block: [";
  constexpr std::string_view kEnd = "` failed.";
  const size_t block = line.find(kBlock);
  if (block == std::string_view::npos) return std::nullopt;
  Assertion assertion;
  std::string_view rest = line.substr(block + kBlock.size());
  if (!ParsePlace(line.substr(0, block), assertion) || !Take(rest, assertion.block) ||
      !Take(rest, "], thread: [") || !Take(rest, assertion.thread) ||
      !Take(rest, "] Assertion `")) {
    return std::nullopt;
  }
  if (rest.ends_with(kEnd)) rest.remove_suffix(kEnd.size());
  assertion.condition = rest;
  return assertion;
}

Likeness Compare(std::string_view function, const std::string& kernel) {
  constexpr std::string_view kWith = " [with ";
  Bindings bindings;
  const std::string text = WithoutAnonymousScopes(function);
  std::string_view signature = text;
  if (const size_t with = text.find(kWith); with != std::string::npos && text.ends_with(']')) {
    bindings = BindingsOf(signature.substr(0, text.size() - 1).substr(with + kWith.size()));
    signature = signature.substr(0, with);
  }
  const std::string demangled = WithoutAnonymousScopes(Demangle(kernel));
  if (signature.empty() || BareName(signature) != BareName(demangled)) return Likeness::kNone;
  const auto parameters = ParametersOf(signature);
  if (!parameters) return Likeness::kName;
  if (!signature.starts_with("void ") ||
      WithoutTemplates(signature) != WithoutTemplates(demangled)) {
    return Likeness::kNone;
  }
  // They may differ only in how a type is spelled.
  const auto kernels = ParametersOf(demangled);
  return kernels && Canonical(*parameters, bindings) == Canonical(*kernels, {})
             ? Likeness::kSignature
             : Likeness::kName;
}

}  // namespace gpuguard::diagnose
