#include "analysis/render/document.h"

namespace gpuguard::render {

std::string Line::Text() const {
  constexpr size_t kPropertyColumn = 9;
  constexpr size_t kFieldColumn = 17;
  if (kind == Kind::kHeadline) return Cat("gpuguard: ", text, aside.empty() ? "" : ", ", aside);
  std::string lead(2 * depth, ' ');
  if (kind == Kind::kProperty) lead = Padded(Cat(lead, label, ": "), kPropertyColumn);
  if (kind == Kind::kField) lead = Padded(Cat(lead, label, ' '), kFieldColumn);
  return Cat(lead, text,
             aside.empty()                       ? ""
             : depth < 2 && kind == Kind::kProse ? "   "
                                                 : "    ",
             aside);
}

void Document::Notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) Add(Style::kWarning, "Note: ", Printable(note));
}

void Document::Append(const Document& other) {
  lines.insert(lines.end(), other.lines.begin(), other.lines.end());
}

std::string Document::Text() const {
  std::string text;
  for (const Line& line : lines) text += line.Text() + '\n';
  return text;
}

}  // namespace gpuguard::render
