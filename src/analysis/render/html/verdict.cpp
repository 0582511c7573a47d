#include "analysis/render/html/verdict.h"

#include <algorithm>
#include <span>

#include "analysis/render/tone.h"
#include "base/text.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kOpenSuspects = 3;
constexpr size_t kMostSuspects = 60;
constexpr size_t kMostLines = 500;
// In "    launched at  train.py:18".
constexpr size_t kLabelIndent = 4;
constexpr size_t kValueColumn = 17;

std::string_view StyleOf(Tone tone) {
  switch (tone) {
    case Tone::kFailure:
      return "failure";
    case Tone::kWarning:
      return "warning";
    case Tone::kGood:
      return "good";
    case Tone::kHeading:
      return "culprit";
    case Tone::kNextStep:
      return "next";
    default:
      return "";
  }
}

bool IsNumbered(std::string_view line) {
  const size_t end = line.find_first_not_of("0123456789", 2);
  return line.starts_with("  ") && end > 2 && end != line.npos && line.substr(end, 2) == ". ";
}

// A run of spaces sets off what is less important: a launch's shape, or a line of source.
Html Phrase(std::string_view text) {
  const size_t gap = std::min(text.find("   "), text.size());
  Html html;
  html.Add(text.substr(0, gap));
  if (gap != text.size()) html.Add(" ", Tag("span", "aside", Trim(text.substr(gap))));
  return html;
}

Html Line(std::string_view line) {
  if (!line.starts_with(std::string(kLabelIndent, ' '))) {
    return Tag("p", IsNumbered(line) ? "suspect" : StyleOf(ToneOf(line)), Phrase(Trim(line)));
  }
  const std::string_view label = line.substr(0, kValueColumn);
  if (line.size() <= kValueColumn || !(label.ends_with("  ") || label.ends_with(" at "))) {
    return Tag("p", "detail", Phrase(Trim(line)));
  }
  return Tag("p", "detail pair", Tag("span", "label", Trim(label)), " ",
             Tag("span", "value", Phrase(line.substr(kValueColumn))));
}

}  // namespace

std::vector<std::string_view> LinesOf(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size() + 1) {
    lines.push_back(text.substr(start, text.find('\n', start) - start));
  }
  return lines;
}

std::string_view Headline(std::string_view text, std::string_view process) {
  constexpr std::string_view kPrefix = "gpuguard: ";
  std::string_view line = text.substr(0, text.find('\n'));
  if (line.starts_with(kPrefix)) line.remove_prefix(kPrefix.size());
  if (const std::string ending = Cat(", ", process); line.ends_with(ending)) {
    line.remove_suffix(ending.size());
  }
  return line;
}

Html Verdict(std::string_view text, std::string_view process, std::string_view heading) {
  const std::vector<std::string_view> all = LinesOf(text);
  if (all.empty()) return {};
  Html body = Tag(heading, "", Headline(text, process));
  if (!process.empty()) body.Add(Tag("p", "process", process));
  Html folded;
  size_t suspects = 0;
  size_t lines = 0;
  size_t dropped = 0;
  bool in_suspect = false;
  const auto end_list = [&] {
    if (folded.empty()) return;
    body.Add(Fold(Cat(suspects - kOpenSuspects, " more"), std::exchange(folded, {})));
  };
  for (const std::string_view line : std::span(all).subspan(1)) {
    const bool numbered = IsNumbered(line);
    suspects += numbered ? 1 : 0;
    in_suspect = numbered || (in_suspect && line.starts_with("   "));
    if (!in_suspect) end_list();
    // The advice after a long list is kept.
    if (in_suspect ? suspects > kMostSuspects || lines > kMostLines : lines > 2 * kMostLines) {
      ++dropped;
      continue;
    }
    ++lines;
    (in_suspect && suspects > kOpenSuspects ? folded : body).Add(Line(line));
  }
  end_list();
  if (dropped != 0) {
    body.Add(
        Tag("p", "note", Count(dropped, "line"), " left out; gpuguard report prints them all."));
  }
  return Tag("article", Cat("verdict ", StyleOf(ToneOf(all[0]))), body);
}

}  // namespace gpuguard::render::html
