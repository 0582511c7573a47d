#include "base/function_name.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace gpuguard {
namespace {

void EraseAll(std::string& text, std::string_view part) {
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos;) text.erase(at, part.size());
}

// Drops every `open`...`close` group with all that it holds.
std::string WithoutGroups(std::string_view text, char open, char close) {
  std::string out;
  int depth = 0;
  for (const char letter : text) {
    if (letter == open) ++depth;
    if (depth == 0) out += letter;
    if (letter == close && depth > 0) --depth;
  }
  return depth == 0 ? out : std::string(text);
}

bool IsWordLetter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// Namespaces are taken to be the lower-case qualifiers; a class's name says what a kernel does.
std::string WithoutNamespaces(std::string_view text) {
  std::string out;
  size_t word = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "::" && word < out.size() &&
        out.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ", word) == std::string::npos) {
      out.resize(word);
      ++i;
      continue;
    }
    out += text[i];
    if (!IsWordLetter(text[i])) word = out.size();
  }
  return out;
}

std::string WithoutLambdasAndNamespaces(std::string name) {
  name = WithoutGroups(WithoutGroups(name, '{', '}'), '(', ')');
  for (const std::string_view noise : {"::::operator const", "::::operator", "::operator const"}) {
    EraseAll(name, noise);
  }
  for (size_t at = 0; (at = name.find("::", at)) != std::string::npos;) {
    const bool dangling = at + 2 == name.size() || !IsWordLetter(name[at + 2]);
    if (dangling) {
      name.erase(at, 2);
    } else {
      at += 2;
    }
  }
  for (size_t at = 0; (at = name.find(" >", at)) != std::string::npos;) name.erase(at, 1);
  return WithoutNamespaces(name);
}

// `name<A, B>`, where A and B are those words among its template arguments that are not numbers or
// everyday types.
std::string TellingWords(const std::string& name) {
  constexpr std::string_view kEveryday =
      " array bool char complex const double false float int long operator short signed true"
      " unsigned void Half BFloat16 __half __nv_bfloat16 ";
  const size_t arguments = name.find('<');
  if (arguments == std::string::npos) return name;
  std::vector<std::string> words;
  for (auto at = name.begin() + arguments; at != name.end();) {
    const auto end = std::find_if_not(at, name.end(), IsWordLetter);
    const std::string word(at, end);
    if (!word.empty() && (word[0] < '0' || word[0] > '9') &&
        !Contains(kEveryday, Cat(' ', word, ' ')) && std::ranges::count(words, word) == 0) {
      words.push_back(word);
    }
    at = std::find_if(end, name.end(), IsWordLetter);
  }
  return Cat(name.substr(0, arguments), '<', words.empty() ? "..." : Join(words, ", "), '>');
}

}  // namespace

std::string WithoutSignature(std::string_view demangled) {
  std::string name(demangled);
  EraseAll(name, "(anonymous namespace)::");
  if (name.ends_with(") const")) name.resize(name.size() - 6);
  if (!name.ends_with(')')) return name;

  // From the end: the parameters, then back to the space that follows a return type.
  int depth = 0;
  size_t parameters = std::string::npos;
  for (size_t i = name.size(); i-- > 0;) {
    if (Contains(")>}]", name.substr(i, 1))) ++depth;
    if (Contains("(<{[", name.substr(i, 1))) --depth;
    if (depth != 0) continue;
    if (parameters == std::string::npos) {
      parameters = i;
    } else if (name[i] == ' ' && name.compare(i, 8, " const::") != 0) {
      return name.substr(i + 1, parameters - i - 1);
    }
  }
  return name.substr(0, parameters);
}

std::string WithoutTemplates(std::string_view demangled) {
  return WithoutGroups(WithoutSignature(demangled), '<', '>');
}

std::string BareName(std::string_view demangled) {
  const std::string name = WithoutTemplates(demangled);
  const size_t colons = name.rfind("::");
  return colons == std::string::npos ? name : name.substr(colons + 2);
}

std::string TellingName(std::string_view demangled) {
  return TellingWords(WithoutLambdasAndNamespaces(WithoutSignature(demangled)));
}

std::string ShortName(std::string_view demangled, size_t limit) {
  std::string name = WithoutSignature(demangled);
  if (name.size() <= limit) return name;
  name = WithoutLambdasAndNamespaces(name);
  return Shorten(name.size() <= limit ? name : TellingWords(name), limit);
}

}  // namespace gpuguard
