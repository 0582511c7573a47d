#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpuguard::render {

// The terminal and the HTML page each map these to their own colours.
enum class Style { kPlain, kFaint, kHeading, kGood, kWarning, kFailure, kSuspect, kNextStep };

struct Line {
  enum class Kind {
    kProse,     // text   aside
    kHeadline,  // gpuguard: text, aside
    kProperty,  // label:   text
    kField,     // label        text    aside
  };

  Kind kind = Kind::kProse;
  Style style = Style::kPlain;
  size_t depth = 0;  // A line belongs to the nearest one above it that is less deep.
  std::string label = {};
  std::string text = {};
  std::string aside = {};  // Secondary: a launch's shape, a line of source, a headline's process.

  // As plain text, with no newline.
  std::string Text() const;
};

// A report, or a part of one. Plain text, colours and HTML are all made from this.
// Each method adds a line, joining its parts as Cat does. Every part must be printable.
struct Document {
  std::vector<Line> lines;

  Line& Add(Style style, const auto&... parts) {
    return lines.emplace_back(Line{.style = style, .text = Cat(parts...)});
  }
  Line& Plain(const auto&... parts) { return Add(Style::kPlain, parts...); }
  Line& Item(const auto&... parts) {
    return lines.emplace_back(Line{.depth = 1, .text = Cat(parts...)});
  }
  Line& Detail(const auto&... parts) {
    return lines.emplace_back(Line{.depth = 2, .text = Cat(parts...)});
  }
  // A detail in two columns. An empty label continues the field above.
  Line& Field(std::string_view label, const auto&... parts) {
    return lines.emplace_back(
        Line{Line::Kind::kField, Style::kPlain, 2, std::string(label), Cat(parts...)});
  }
  Line& Property(std::string_view label, const auto&... parts) {
    return lines.emplace_back(
        Line{Line::Kind::kProperty, Style::kPlain, 0, std::string(label), Cat(parts...)});
  }
  void Blank() { lines.emplace_back(); }
  // A line for each note, which need not be printable.
  void Notes(const std::vector<std::string>& notes);
  void Append(const Document& other);

  // Each line is ended by a newline.
  std::string Text() const;
};

}  // namespace gpuguard::render
