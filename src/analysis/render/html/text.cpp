#include "base/text.h"

#include <algorithm>
#include <span>
#include <utility>

#include "analysis/render/html/sections.h"

namespace gpuguard::render::html {
namespace {

constexpr size_t kOpenSuspects = 3;
constexpr size_t kMostSuspects = 60;
constexpr size_t kMostLines = 500;
constexpr size_t kMostDetails = 100;

std::string_view ClassOf(Style style) {
  switch (style) {
    case Style::kFailure:
      return "failure";
    case Style::kWarning:
      return "warning";
    case Style::kGood:
      return "good";
    case Style::kHeading:
      return "culprit";
    case Style::kSuspect:
      return "suspect";
    case Style::kNextStep:
      return "next";
    default:
      return "";
  }
}

Html Paragraph(const Line& line) {
  Html text = Html().Add(line.text);
  if (!line.aside.empty()) text.Add(" ", Tag("span", "aside", line.aside));
  if (line.kind == Line::Kind::kField) {
    return Tag("p", "detail pair", Tag("span", "label", line.label), " ",
               Tag("span", "value", text));
  }
  return Tag("p", line.depth > 1 ? "detail" : ClassOf(line.style), text);
}

}  // namespace

Html Verdict(const Document& verdict, std::string_view heading) {
  const Line& headline = verdict.lines.at(0);
  Html body = Tag(heading, "", headline.text);
  if (!headline.aside.empty()) body.Add(Tag("p", "process", headline.aside));
  Html folded;
  size_t suspects = 0;
  size_t lines = 0;
  size_t dropped = 0;
  bool in_suspect = false;
  const auto end_list = [&] {
    if (folded.empty()) return;
    body.Add(Fold(Cat(suspects - kOpenSuspects, " more"), std::exchange(folded, {})));
  };
  for (const Line& line : std::span(verdict.lines).subspan(1)) {
    const bool numbered = line.style == Style::kSuspect;
    suspects += numbered ? 1 : 0;
    in_suspect = numbered || (in_suspect && line.depth > 1);
    if (!in_suspect) end_list();
    // The advice after a long list is kept.
    if (in_suspect ? suspects > kMostSuspects || lines > kMostLines : lines > 2 * kMostLines) {
      ++dropped;
      continue;
    }
    ++lines;
    (in_suspect && suspects > kOpenSuspects ? folded : body).Add(Paragraph(line));
  }
  end_list();
  body.Add(LeftOut(lines + dropped, lines, "line", "report"));
  return Tag("article", Cat("verdict ", ClassOf(headline.style)), body);
}

Html Details(const Document& details) {
  Html properties;
  Html remarks;
  const size_t all = details.lines.size();
  for (const Line& line : std::span(details.lines).first(std::min(all, kMostDetails))) {
    if (line.kind == Line::Kind::kProperty) {
      properties.Add(Tag("dt", "", line.label), Tag("dd", "", line.text));
    } else {
      remarks.Add(Tag("p", line.depth == 0 ? "remark" : Cat("depth", line.depth), line.text));
    }
  }
  return Tag("div", "card", Tag("dl", "", properties), remarks,
             LeftOut(all, kMostDetails, "more line", "report"));
}

}  // namespace gpuguard::render::html
