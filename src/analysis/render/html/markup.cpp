#include "analysis/render/html/markup.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace gpuguard::render::html {
namespace {

// With a limit on the number of elements, this bounds the page.
constexpr size_t kLongestText = 1000;

}  // namespace

void Html::Open(std::string_view name, Attributes attributes) {
  markup_.append("<").append(name);
  for (const auto& [attribute, value] : attributes) {
    if (value.empty()) continue;
    markup_.append(" ").append(attribute).append("=\"");
    Append(value);
    markup_ += '"';
  }
  markup_ += '>';
}

void Html::Append(std::string_view text) {
  for (const char letter : Printable(Shorten(text, kLongestText))) {
    if (letter == '&' || letter == '<' || letter == '>' || letter == '"' || letter == '\'') {
      markup_ += Cat("&#", int{letter}, ';');
    } else {
      markup_ += letter;
    }
  }
}

Html LeftOut(size_t all, size_t limit, std::string_view noun, std::string_view command) {
  if (all <= limit) return {};
  return Tag("p", "note", Count(all - limit, noun), " left out; gpuguard ", command,
             " prints them all.");
}

std::string Percent(double share) {
  const int64_t hundredths = std::lround(share > 0 ? std::min(share, 1.0) * 10000 : 0);
  return Cat(hundredths / 100, '.', hundredths / 10 % 10, hundredths % 10, '%');
}

Html AxisLabel(double share, std::string_view text, bool minor) {
  const std::string_view anchor = share < 0.06 ? "start" : share > 0.94 ? "end" : "middle";
  return Html::Element("text",
                       {{"class", minor ? "minor" : ""},
                        {"x", Percent(share)},
                        {"y", "15"},
                        {"text-anchor", anchor}},
                       text);
}

Html Rule(double share, std::string_view style) {
  const std::string x = Percent(share);
  return Html::Element("line", {{"class", style}, {"x1", x}, {"x2", x}, {"y2", "100%"}});
}

}  // namespace gpuguard::render::html
