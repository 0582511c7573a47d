#include "preload/engine/scopes.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "preload/engine/live.h"
#include "preload/record/session.h"

namespace gpuguard::preload {
namespace {

// A program that forgets to end them must not grow without bound.
constexpr size_t kDeepestLabel = 64;
constexpr size_t kMostBlocks = 1024;
constexpr size_t kMostWarnings = 8;

// A forked child counts on, so that the numbers it inherits end nothing of its own.
constinit std::atomic<uint64_t> last_scope = 0;

std::string Cut(std::string_view text) { return Shorten(text, sizeof log::Label::text); }

}  // namespace

void Scopes::Attach(Session& session, LivePolicy& live) {
  const std::lock_guard lock(mutex_);
  session_ = &session;
  live_ = &live;
  for (const auto& [thread, levels] : levels_) PassOnLabel(thread);
  if (!blocks_.empty()) PassOnBlocks();
  for (const std::string& warning : warnings_) session.Notice(warning);
}

void Scopes::Warn(const std::string& text) {
  if (warnings_.size() == kMostWarnings || std::ranges::count(warnings_, text) != 0) return;
  warnings_.push_back(text);
  if (session_ != nullptr) session_->Notice(text);
}

std::vector<Scopes::Level>& Scopes::LevelsOf(uint32_t thread) {
  return levels_.try_emplace(thread, 1).first->second;
}

void Scopes::PassOnLabel(uint32_t thread) {
  if (session_ == nullptr) return;
  std::string path;
  for (const Level& level : LevelsOf(thread)) {
    for (const std::string* part : {&level.label, &level.step}) {
      if (!part->empty()) path.append(path.empty() ? "" : " > ").append(*part);
    }
  }
  const std::lock_guard lock(session_->mutex);
  session_->labels.Set(thread, path);
}

void Scopes::PassOnBlocks() {
  if (live_ == nullptr) return;
  Selector sync;
  Selector markers;
  for (const auto& [scope, block] : blocks_) {
    Selector& all = block.mode == Mode::kSync ? sync : markers;
    all = all.Or(block.selector);
  }
  if (!sync.empty()) {
    session_->Notice("the program turned sync mode on for a block of code", Verbosity::kInfo);
  }
  if (!markers.empty()) {
    session_->Notice("the program turned markers on for a block of code", Verbosity::kInfo);
  }
  live_->SetBlocks(std::move(sync), std::move(markers));
}

uint64_t Scopes::BeginLabel(uint32_t thread, std::string_view text) {
  const std::lock_guard lock(mutex_);
  std::vector<Level>& levels = LevelsOf(thread);
  if (levels.size() > kDeepestLabel) {
    Warn(Cat("a thread has ", kDeepestLabel, " labels open, so more are ignored; end each one"));
    return 0;
  }
  const uint64_t scope = ++last_scope;
  levels.push_back({scope, Cut(text), {}});
  label_threads_[scope] = thread;
  PassOnLabel(thread);
  return scope;
}

void Scopes::SetStep(uint32_t thread, std::string_view text) {
  const std::lock_guard lock(mutex_);
  LevelsOf(thread).back().step = Cut(text);
  PassOnLabel(thread);
}

uint64_t Scopes::BeginBlock(Mode mode, std::string_view selector) {
  std::optional<Selector> chosen = Selector::Parse(Trim(selector));
  const std::lock_guard lock(mutex_);
  if (!chosen) {
    Warn(Cat("a block of ", mode == Mode::kSync ? "sync" : "markers", " is ignored, since \"",
             Shorten(selector, 64), "\" is not valid: use ", FindSetting("GPUGUARD_SYNC")->values));
    return 0;
  }
  if (blocks_.size() == kMostBlocks) {
    Warn(
        Cat(kMostBlocks, " blocks of sync or markers are open, so more are ignored; end each one"));
    return 0;
  }
  const uint64_t scope = ++last_scope;
  blocks_[scope] = {mode, std::move(*chosen)};
  PassOnBlocks();
  return scope;
}

void Scopes::End(uint64_t scope) {
  const std::lock_guard lock(mutex_);
  if (blocks_.erase(scope) != 0) return PassOnBlocks();
  const auto label = label_threads_.extract(scope);
  if (!label) return;
  std::erase_if(LevelsOf(label.mapped()), [=](const Level& level) { return level.scope == scope; });
  PassOnLabel(label.mapped());
}

void Scopes::EndThread(uint32_t thread) {
  const std::lock_guard lock(mutex_);
  std::vector<Level>& levels = LevelsOf(thread);
  for (const Level& level : levels) label_threads_.erase(level.scope);
  levels.clear();
  PassOnLabel(thread);
  levels_.erase(thread);
}

}  // namespace gpuguard::preload
