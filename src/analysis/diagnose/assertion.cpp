#include "analysis/diagnose/assertion.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/function_name.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

using Tokens = std::vector<std::string>;
using Bindings = std::vector<std::pair<std::string, Tokens>>;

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

bool IsMark(std::string_view token) { return token.size() == 1 && Contains("*&,<>()", token); }

// Names, marks, and numbers without the suffix that gives their type.
Tokens TokensOf(std::string_view types) {
  std::string spaced;
  for (const char letter : types)
    spaced += IsMark({&letter, 1}) ? Cat(' ', letter, ' ') : Cat(letter);
  Tokens tokens = Words(spaced, " ");
  for (std::string& token : tokens) {
    if (token[0] >= '0' && token[0] <= '9') token.resize(token.find_last_not_of("uUlL") + 1);
  }
  return tokens;
}

// From `T = float; int N = 4`.
Bindings BindingsOf(std::string_view list) {
  Bindings bindings;
  for (const std::string& binding : Words(list, ";")) {
    const size_t equals = binding.find(" = ");
    const Tokens left = TokensOf(std::string_view(binding).substr(0, equals));
    if (equals == std::string::npos || left.empty()) continue;
    bindings.emplace_back(left.back(), TokensOf(std::string_view(binding).substr(equals + 3)));
  }
  return bindings;
}

Tokens Substituted(const Tokens& tokens, const Bindings& bindings) {
  Tokens result;
  for (const std::string& token : tokens) {
    const auto bound = std::ranges::find(bindings, token, &Bindings::value_type::first);
    const Tokens value = bound != bindings.end() ? bound->second : Tokens{token};
    result.insert(result.end(), value.begin(), value.end());
  }
  return result;
}

// The qualifiers of a parameter itself are no part of its function's type. Those of what it points
// to are.
Tokens WithoutTopLevelQualifiers(const Tokens& parameters) {
  Tokens kept;
  int depth = 0;
  bool on_top = true;
  for (auto token = parameters.rbegin(); token != parameters.rend(); ++token) {
    depth += *token == ">" || *token == ")" ? 1 : *token == "<" || *token == "(" ? -1 : 0;
    if (depth == 0 && (*token == "," || *token == "*" || *token == "&")) on_top = *token == ",";
    const bool is_qualifier = *token == "const" || *token == "volatile" || *token == "__restrict__";
    if (depth != 0 || !on_top || !is_qualifier) kept.push_back(*token);
  }
  return {kept.rbegin(), kept.rend()};
}

// A form in which `const long unsigned int *` and `unsigned long const*` are equal.
std::vector<Tokens> Canonical(const Tokens& tokens) {
  std::vector<Tokens> runs(1);
  for (const std::string& token : tokens) {
    if (IsMark(token)) {
      runs.insert(runs.end(), {Tokens{token}, Tokens()});
    } else {
      runs.back().push_back(token);
    }
  }
  for (Tokens& run : runs) {
    const bool is_sized = std::ranges::any_of(run, [](const std::string& word) {
      return word == "long" || word == "short" || word == "unsigned";
    });
    if (is_sized) std::erase(run, "int");
    std::ranges::sort(run);
  }
  return runs;
}

// What lies between the brackets that `text` ends in; nothing if it ends otherwise.
std::optional<std::string_view> LastGroup(std::string_view text, char open, char close) {
  if (!text.ends_with(close)) return std::nullopt;
  int depth = 0;
  for (size_t at = text.size(); at-- > 0;) {
    depth += text[at] == close ? 1 : text[at] == open ? -1 : 0;
    if (depth == 0) return text.substr(at + 1, text.size() - at - 2);
  }
  return std::nullopt;
}

bool IsSameInstance(const Bindings& bindings, const std::string& kernel) {
  const std::string name = WithoutSignature(kernel);
  const auto arguments = LastGroup(name, '<', '>');
  if (!arguments || bindings.empty()) return !arguments && bindings.empty();
  Tokens values;
  for (const auto& [parameter, value] : bindings) {
    if (!values.empty()) values.emplace_back(",");
    values.insert(values.end(), value.begin(), value.end());
  }
  return Canonical(values) == Canonical(TokensOf(*arguments));
}

bool HasSameParameters(std::string_view parameters, const Bindings& bindings,
                       const std::string& kernel) {
  const auto kernels = LastGroup(kernel, '(', ')');
  return kernels &&
         Canonical(WithoutTopLevelQualifiers(Substituted(TokensOf(parameters), bindings))) ==
             Canonical(WithoutTopLevelQualifiers(TokensOf(*kernels)));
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
  const auto parameters = LastGroup(signature, '(', ')');
  if (!parameters) return Likeness::kName;
  if (!signature.starts_with("void ") ||
      WithoutTemplates(signature) != WithoutTemplates(demangled)) {
    return Likeness::kNone;
  }
  // They may differ only in how a type is spelled.
  const bool same =
      IsSameInstance(bindings, demangled) && HasSameParameters(*parameters, bindings, demangled);
  return same ? Likeness::kSignature : Likeness::kName;
}

}  // namespace gpuguard::diagnose
