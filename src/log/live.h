#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"

// The section kLive: one LiveHeader, then Change slots, then Label slots. The changes are the only
// part of a log that another process writes: `gpuguard set` posts them, and the preload answers.
namespace gpuguard::log {

struct LiveHeader {
  uint64_t stamp = 0;    // Rises whenever the process's threads must look at their settings again.
  uint64_t posted = 0;   // The number of the newest change. A slot with a higher one is half-made.
  uint64_t adopted = 0;  // The newest that the process has seen.
  uint32_t change_slots = 0;
  uint32_t labels_used = 0;
};

struct Change {
  uint64_t number = 0;  // From 1. Zero in an empty slot, and while the slot is being written.
  uint64_t posted_ns = 0;

  // The process's answer, which counts only if `answered` is `number`.
  uint64_t answered = 0;
  uint64_t answered_ns = 0;
  uint64_t launches = 0;  // Made before it.
  uint32_t refused = 0;

  int32_t posted_by = 0;
  std::array<char, 32> name{};  // Of the variable. Both are padded with zeros.
  std::array<char, 432> value{};
};

// What one thread's calls were labelled, for the sequence numbers in (after, until].
struct Label {
  uint64_t id = 0;  // Never reused. Zero in an empty slot, and while the slot is being written.
  uint64_t after = 0;
  uint64_t until = UINT64_MAX;
  uint64_t alone_until = UINT64_MAX;  // No other thread had a label up to here.
  uint32_t thread = 0;
  std::array<char, 124> text{};

  bool open() const { return until == UINT64_MAX; }
};

static_assert(sizeof(LiveHeader) == 32 && sizeof(Change) == 512 && sizeof(Label) == 160);

template <size_t kSize>
std::string_view TextIn(const std::array<char, kSize>& field) {
  const std::string_view all(field.data(), kSize);
  return all.substr(0, all.find('\0'));
}

struct LiveSection {
  LiveHeader* header = nullptr;  // Null in a log from before there was such a section.
  std::span<Change> changes;
  std::span<Label> labels;
};

uint64_t LiveSectionSize(uint64_t log_size);
LiveSection LayOutLiveSection(std::span<char> bytes, uint64_t log_size);
// The result may be written to only if `memory` may. Throws ReadError.
LiveSection FindLiveSection(std::span<const char> memory, const Header& header);

enum class ChangeState { kWaiting, kApplied, kRefused, kSuperseded };

struct SettingChange {
  Change record;
  ChangeState state = ChangeState::kWaiting;
  size_t slot = 0;
  bool newest = false;  // Of its setting.
};

// Those that the log still holds, oldest first.
std::vector<SettingChange> ReadChanges(const LiveSection& live);

struct Assignment {
  std::string name;
  std::string value;
};

// The process sees all of them or none. One caller at a time; returns the number of the last. They
// take the slots of the oldest changes that later ones have replaced. Throws ReadError.
uint64_t PostChanges(const LiveSection& live, std::span<const Assignment> assignments);
void AnswerChange(const LiveSection& live, const SettingChange& change, bool refused,
                  uint64_t launches);
void RaiseStamp(LiveHeader& header);

}  // namespace gpuguard::log
