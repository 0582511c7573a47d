#include "cli/commands/event_filter.h"

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "analysis/render/event_text.h"
#include "base/text.h"
#include "base/values.h"

namespace gpuguard::cli {
namespace {

[[noreturn]] void Refuse(std::string_view flag, std::string_view needs, std::string_view value) {
  throw std::invalid_argument(Cat(flag, ": needs ", needs, ", not '", value, '\''));
}

std::vector<std::string> Items(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (size_t start = 0; start <= list.size();) {
      const size_t comma = std::min(list.find(',', start), list.size());
      items.push_back(Lower(Trim(std::string_view(list).substr(start, comma - start))));
      start = comma + 1;
    }
  }
  return items;
}

std::vector<std::string> AllKinds() {
  std::set<std::string_view> kinds;
  for (int op = 0; IsRecorded(static_cast<Op>(op)); ++op) {
    kinds.insert(render::KindOf(static_cast<Op>(op)));
  }
  return {kinds.begin(), kinds.end()};
}

}  // namespace

EventFilter::EventFilter(const Options& options)
    : errors_(options.filters.errors), last_(options.last) {
  const std::vector<std::string> known = AllKinds();
  for (const std::string& kind : Items(options.filters.kinds)) {
    if (std::ranges::count(known, kind) == 0) Refuse("--kind", "any of " + Join(known, ", "), kind);
    kinds_.insert(kind);
  }
  for (const std::string& text : options.filters.kernels) {
    const auto selector = Selector::Parse(text);
    if (!selector || selector->empty()) Refuse("--kernel", "names, globs or launch:FROM-TO", text);
    kernels_.push_back(*selector);
  }
  for (const std::string& thread : Items(options.filters.threads)) {
    const auto id = ParseWhole(thread);
    if (!id) Refuse("--thread", "a thread's number", thread);
    threads_.insert(*id);
  }
  for (const std::string& stream : Items(options.filters.streams)) {
    if (stream == "default" || stream == "legacy") {
      stream_types_.insert(log::StreamType::kLegacy);
    } else if (stream == "per-thread") {
      stream_types_.insert(log::StreamType::kPerThread);
    } else if (const auto id = ParseWhole(stream); id && *id != 0) {
      streams_.insert(*id);
    } else {
      Refuse("--stream", "a stream's number (from 1), default or per-thread", stream);
    }
  }
}

bool EventFilter::narrows() const {
  return errors_ || !kinds_.empty() || !kernels_.empty() || !threads_.empty() ||
         !streams_.empty() || !stream_types_.empty();
}

bool EventFilter::PassesKernels(const log::Event& event, const log::HeapView& heap,
                                std::map<log::Ref, bool>& known) const {
  if (kernels_.empty()) return true;
  if (!IsLaunch(event.op)) return false;
  const auto by_number = [&](const Selector& one) { return one.ChoosesLaunch(event.launch); };
  if (std::ranges::any_of(kernels_, by_number)) return true;
  if (event.op != Op::kLaunch) return false;
  const auto [entry, fresh] = known.try_emplace(event.kernel);
  if (fresh) {
    entry->second = std::ranges::any_of(
        kernels_, [&](const Selector& one) { return one.ChoosesKernel(heap.Text(event.kernel)); });
  }
  return entry->second;
}

bool EventFilter::PassesOthers(const log::Event& event) const {
  const bool any_stream = streams_.empty() && stream_types_.empty();
  return (kinds_.empty() || kinds_.contains(render::KindOf(event.op))) &&
         (threads_.empty() || threads_.contains(event.thread)) &&
         (any_stream || streams_.contains(event.stream) ||
          stream_types_.contains(event.stream_type)) &&
         (!errors_ || render::HasFailed(event));
}

std::vector<log::Event> EventFilter::Choose(const log::Snapshot& log) const {
  std::vector<log::Event> chosen;
  std::map<log::Ref, bool> kernels;
  for (auto event = log.events.rbegin(); event != log.events.rend(); ++event) {
    if (chosen.size() == last_) break;
    if (PassesOthers(*event) && PassesKernels(*event, log.heap, kernels)) chosen.push_back(*event);
  }
  std::ranges::reverse(chosen);

  const uint64_t calls = log.header.sections[log::kEvents].used;
  if (chosen.size() < last_ && log.events.size() < calls) {
    std::cerr << "gpuguard: the log keeps " << log.events.size() << " of " << calls
              << " calls; GPUGUARD_LOG_SIZE sets how many\n";
  }
  return chosen;
}

}  // namespace gpuguard::cli
