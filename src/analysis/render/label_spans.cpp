#include "analysis/render/label_spans.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace gpuguard::render {

std::vector<LabelSpan> LabelSpans(std::span<const log::Event> events, const log::Labels& labels) {
  std::vector<LabelSpan> spans;
  std::map<uint32_t, size_t> open;
  for (const log::Event& event : events) {
    const std::optional<log::EventLabel> label = labels.Of(event);
    if (!label || label->inferred) {
      open.erase(event.thread);
      continue;
    }
    std::string text = Printable(label->text);
    const auto [entry, fresh] = open.try_emplace(event.thread);
    if (fresh || spans[entry->second].text != text) {
      entry->second = spans.size();
      spans.push_back({std::move(text), event.thread, event.start_ns, event.start_ns});
    }
    uint64_t& end_ns = spans[entry->second].end_ns;
    end_ns = std::max({end_ns, event.start_ns, event.end_ns});
  }
  return spans;
}

}  // namespace gpuguard::render
