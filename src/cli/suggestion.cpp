#include "cli/suggestion.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "analysis/coredump/dump.h"
#include "base/text.h"
#include "base/values.h"
#include "cli/subprocess.h"
#include "log/format.h"

namespace gpuguard::cli {
namespace {

bool IsForReport(const std::string& word) {
  std::error_code ignored;
  return ParseWhole(word) || word.ends_with(log::kExtension) ||
         std::filesystem::is_directory(word, ignored) || coredump::ReadDumpFile(word);
}

std::string Typed(std::string_view start, std::span<const std::string> words) {
  std::string line = Cat("gpuguard ", start);
  for (const std::string& word : words) line += Cat(' ', ShellQuote(word));
  return line;
}

}  // namespace

// Nothing is run on a guess: `reboot` is two letters from `report`.
std::string SuggestionFor(std::span<const std::string> words,
                          std::span<const std::string> commands) {
  const std::string& word = words[0];
  if (word.starts_with('-')) return Typed("run", words);
  const std::string typed = Lower(word.substr(0, 64));
  const auto distance = [&](const std::string& command) {
    return typed.size() >= 3 && command.starts_with(typed) ? 1 : EditDistance(typed, command);
  };
  const std::string& nearest = *std::ranges::min_element(commands, {}, distance);
  const std::string program = FindProgram(word);
  if (IsForReport(word) && (program.empty() || Contains(word, "/"))) return Typed("report", words);
  if (program.empty() && distance(nearest) <= (typed.size() > 4 ? 2 : 1)) {
    return Typed(nearest, words.subspan(1));
  }
  if (word.ends_with(".py") && access(program.c_str(), X_OK) != 0) {
    return Typed("run -- python", words);
  }
  const bool names_file = std::ranges::any_of(words, [](const std::string& one) {
    return ContainsAny(one, {"/", "."});
  });
  return !program.empty() || names_file ? Typed("run --", words) : "";
}

}  // namespace gpuguard::cli
