#include "guard/session.h"

#include <unistd.h>

#include <algorithm>

#include "guard/large_stack.h"
#include "guard/launcher.h"
#include "guard/old_logs.h"
#include "guard/roster.h"
#include "log/folder.h"
#include "log/machine.h"
#include "report/text.h"
#include "support/clock.h"
#include "support/descriptor.h"
#include "support/dl_error.h"
#include "support/text.h"

namespace gpuguard::guard {
namespace {

// In microseconds, since a process keeps its pid through exec.
std::string LogName() {
  return Cat(log::NameStem(log::HostName(), getpid()), Now(CLOCK_REALTIME) / 1000, log::kExtension);
}

std::string CommandLine() {
  std::string command = ReadStart("/proc/self/cmdline", 1024);
  std::ranges::replace(command, '\0', ' ');
  return std::string(Trim(command));
}

}  // namespace

Session::Session(Settings chosen, KernelNames& names, uint64_t loaded_ns)
    : settings(std::move(chosen)),
      output(settings),
      file(log::FolderFor(settings.dir), LogName(), settings.log_size),
      writer(file.memory()),
      progress(writer.streams(), writer.header().sections[log::kStreams]),
      history(writer.Table<log::Freed>(log::kFreed), writer.header().sections[log::kFreed]),
      ledger(writer, history),
      sites(writer.heap()),
      kernels(names, writer.heap()) {
  log::Header& header = writer.header();
  header.start_ns = header.last_ns = Now(CLOCK_REALTIME);
  header.loaded_ns = loaded_ns != 0 ? loaded_ns : header.start_ns;
  header.pid = getpid();
  header.parent_pid = getppid();
  header.process_group = getpgrp();
  const Placement place = FindPlacement(getenv, log::HostName());
  header.rank = place.rank;
  header.host = writer.heap().AddText(log::HostName());
  header.command = writer.heap().AddText(CommandLine());
  header.origin = {.launcher = writer.heap().AddText(place.launcher),
                   .job = writer.heap().AddText(place.job),
                   .world_size = place.world_size,
                   .restarts = place.restarts,
                   .boot = writer.heap().AddText(log::BootId())};
  if (file.live_path() != file.path()) {
    header.origin.live_path = writer.heap().AddText(file.live_path());
  }
  header.sync_setting = writer.heap().AddText(settings.sync.text());
  header.markers_setting = writer.heap().AddText(settings.markers.text());
  header.graph_markers = settings.graph_markers ? 1 : 0;
  file.Reveal();

  AddToRoster(file);
  for (const std::string& warning : settings.warnings) Notice(warning);
  if (file.problem().empty()) {
    output.Info(Cat("recording to ", file.path()));
  } else {
    output.Warn(
        Cat(file.problem(), "; verdicts still print, but leave no report (set GPUGUARD_DIR)"));
  }
  if (const std::string problem = file.Announce(); !problem.empty()) Notice(problem);
  if (const size_t removed = RemoveOldLogs(file, settings.keep_bytes, place.world_size)) {
    output.Info(Cat("removed ", Count(removed, "old log"), " to stay within GPUGUARD_KEEP"));
  }
}

void Session::Notice(std::string_view text, Verbosity shown_at) {
  if (!writer.heap().AddNotice(text)) return;
  if (shown_at == Verbosity::kWarn) {
    output.Warn(text);
  } else {
    output.Info(text);
  }
}

void Session::NoteThatNoneWasChosen(std::string_view setting, const Selector& selector) {
  if (launches == 0 || selector.empty() || selector.text() == "1") return;
  Notice(Cat(setting, '=', selector.text(), " chose none of ",
             Count(launches, "launch", "launches"),
             "; gpuguard events shows their names and numbers"));
}

log::Snapshot Session::Read(log::Parts parts) {
  const std::lock_guard lock(mutex);
  return ReadLocked(parts);
}

log::Snapshot Session::ReadLocked(log::Parts parts) {
  const std::lock_guard heap_lock(writer.heap().mutex());
  log::Snapshot log = log::Read(writer.memory(), parts);
  log.path = file.path();
  if (marker_file) log.markers = marker_file->markers();
  return log;
}

void Session::PrintVerdict(ThreadState& thread,
                           const std::function<diagnose::Finding(const log::Snapshot&)>& diagnose,
                           log::Parts parts) {
  if (settings.verbosity == Verbosity::kQuiet) return;
  RunOnLargeStack([&] {
    const DlErrorKeeper keeper;
    const log::Snapshot log = Read(parts);
    report::SiteNamer namer(thread.symbolizer(), log);
    const diagnose::Finding finding = diagnose(log);
    output.Verdict(report::FindingText(finding, log, namer, report::Length::kVerdict));
    AddToRoster(file, finding);
  });
}

void Session::CopyLogToFolder(bool last_time) {
  if (const std::string problem = file.CopyToFolder(last_time); !problem.empty()) Notice(problem);
}

void Session::RecordExit(std::optional<int> status) {
  MoveMarkersToLog();
  log::Header& header = writer.header();
  header.last_ns = Now(CLOCK_REALTIME);
  header.origin.exit_status = static_cast<uint8_t>(status.value_or(0));
  header.origin.has_exit_status = status ? 1 : 0;
  log::Publish(header.exited, 1);
}

void Session::MoveMarkersToLog() {
  if (!marker_file) return;
  // By words, since the GPU may be writing one.
  const std::span<char> from = marker_file->markers();
  auto* to = reinterpret_cast<uint32_t*>(writer.Table<char>(log::kMarkers).data());
  for (size_t i = 0; i < from.size() / sizeof *to; ++i) {
    to[i] = log::Acquire(reinterpret_cast<const uint32_t*>(from.data())[i]);
  }
  marker_file->Unlink();
}

}  // namespace gpuguard::guard
