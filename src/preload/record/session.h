#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string_view>

#include "base/settings.h"
#include "base/spin_lock.h"
#include "log/file.h"
#include "log/image.h"
#include "log/markers.h"
#include "log/reader.h"
#include "log/writer.h"
#include "model/ledger.h"
#include "model/stream_order.h"
#include "model/tensor_ledger.h"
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
  // The raw facts as they stand, to be diagnosed outside any lock. The caller holds none.
  log::Snapshot Freeze(log::Parts parts);
  // For a caller that has filled `image` by log::Freeze itself.
  log::Snapshot ReadFrozen(log::Parts parts, const log::Image& image);
  // At the process's end: lets a thread that has met a fault finish storing its evidence.
  void AwaitEvidence(uint64_t patience_ns);
  uint64_t launches() { return log::Acquire(writer.header().launches); }

  // For the last time, the caller holds a Pause.
  void CopyLogToFolder(bool last_time);
  // For when later markers no longer matter to a reader. The caller holds a Pause.
  void MoveMarkersToLog();
  // Async-signal-safe. The caller holds a Pause, if it can.
  void RecordExit(std::optional<int> status);

  const Settings settings;  // As at the start; LivePolicy has those that can change.
  Output output;
  log::File file;

  log::Writer writer;
  WaitTable waits{writer};
  SiteTable sites;
  KernelTable kernels;

  // Neither lock is held across a vendor's call, a dl* call or a diagnosis, and a launch waits for
  // neither. This one guards the order of streams, the labels, and the policies' tables.
  alignas(64) std::mutex mutex;
  StreamOrder order;
  LabelTable labels{writer};
  std::optional<log::MarkerFile> marker_file;

  alignas(64) SpinLock ledger_mutex;  // Taken after the other.
  FreedBlocks history;
  Ledger ledger;
  TensorLedger tensors{writer, ledger, history};

  decltype(log::Snapshot::live_graph) live_graph;
  std::atomic<uint64_t> synced_launch = 0;  // The one that sync mode is attending to.
  std::atomic<bool> faulted = false;
  std::atomic<bool> verdict_printed = false;
  std::atomic<std::optional<log::FaultAction>> alarm{};  // Set as soon as ROCm reports a fault.

 private:
  struct Start;
  Session(Start&& start, KernelNames& names);
};

}  // namespace gpuguard::preload
