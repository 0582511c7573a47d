#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>

#include "analysis/diagnose/findings.h"
#include "base/settings.h"
#include "base/spin_lock.h"
#include "log/file.h"
#include "log/markers.h"
#include "log/reader.h"
#include "log/writer.h"
#include "model/ledger.h"
#include "model/stream_order.h"
#include "preload/record/gpu.h"
#include "preload/record/kernel_table.h"
#include "preload/record/label_table.h"
#include "preload/record/output.h"
#include "preload/record/site_table.h"
#include "preload/record/wait_table.h"

namespace gpuguard::preload {

// One process's log, and what the policies share. It is made at the first GPU call and never
// destroyed; a forked child makes its own.
struct Session {
  Session(Settings chosen, KernelNames& names, uint64_t loaded_ns);

  // Puts `text` in the report, and the first time on stderr too, if the verbosity allows.
  void Notice(std::string_view text, Verbosity shown_at = Verbosity::kWarn);
  void NoteThatNoneWasChosen(std::string_view setting, const Selector& selector);
  // The log as it stands.
  log::Snapshot Read(log::Parts parts);
  log::Snapshot ReadLocked(log::Parts parts);  // For a caller that holds the lock.
  // Prints the finding that `diagnose` makes of it.
  void PrintVerdict(ThreadState& thread,
                    const std::function<diagnose::Finding(const log::Snapshot&)>& diagnose,
                    log::Parts parts = log::Parts::kWithoutEvents);
  // For the last time, the caller holds the lock.
  void CopyLogToFolder(bool last_time);
  // For when later markers no longer matter to a reader. The caller holds the lock.
  void MoveMarkersToLog();
  // Async-signal-safe. The caller holds the lock, if it can.
  void RecordExit(std::optional<int> status);

  const Settings settings;  // As at the start; LivePolicy has those that can change.
  Output output;
  log::File file;

  // Guards the members down to the gap. Never held across a vendor's or a dl* call.
  alignas(64) SpinLock mutex;
  log::Writer writer;
  WaitTable waits{writer};
  LabelTable labels{writer};
  StreamOrder order;
  FreedBlocks history;
  Ledger ledger;
  std::optional<log::MarkerFile> marker_file;

  SiteTable sites;
  KernelTable kernels;
  std::atomic<uint64_t> launches = 0;
  std::atomic<uint64_t> synced_launch = 0;  // The one that sync mode is attending to.
  std::atomic<bool> faulted = false;
  std::atomic<bool> verdict_printed = false;
  std::atomic<std::optional<log::FaultAction>> alarm{};  // Set as soon as ROCm reports a fault.

 private:
  struct Start;
  Session(Start&& start, KernelNames& names);
};

}  // namespace gpuguard::preload
