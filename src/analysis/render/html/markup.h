#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace gpuguard::render::html {

// Markup. Any string that is added to it, or given as an attribute, is escaped and made printable,
// so no name from a log can become an element.
class Html {
 public:
  using Attributes = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  // `name`, and the names of attributes, must be literals. An empty attribute is left out.
  template <class... Children>
  static Html Element(std::string_view name, Attributes attributes, const Children&... children) {
    Html html;
    html.Open(name, attributes);
    html.Add(children...);
    html.markup_.append("</").append(name).append(">");
    return html;
  }

  template <class... Children>
  Html& Add(const Children&... children) {
    (Append(children), ...);
    return *this;
  }

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  void Open(std::string_view name, Attributes attributes);
  void Append(std::string_view text);
  void Append(const Html& html) { markup_ += html.markup_; }

  std::string markup_;
};

// An element with only a class, or with none.
template <class... Children>
Html Tag(std::string_view name, std::string_view style, const Children&... children) {
  return Html::Element(name, {{"class", style}}, children...);
}

// Folded until the reader opens it.
inline Html Fold(std::string_view summary, const Html& content) {
  return Tag("details", "", Tag("summary", "", summary), content);
}

// Says how many of `all` were cut to keep to `limit`, and which command has them; or is empty.
Html LeftOut(size_t all, size_t limit, std::string_view noun, std::string_view command);

// A share from 0 to 1, as "12.5%".
std::string Percent(double share);

// A tick's text under a chart, kept inside it at both ends. Narrow windows drop the `minor` ones.
Html AxisLabel(double share, std::string_view text, bool minor);
// A vertical line through a chart.
Html Rule(double share, std::string_view style);

}  // namespace gpuguard::render::html
