#include "preload/record/session.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "log/folder.h"
#include "log/freeze.h"
#include "log/launcher.h"
#include "log/machine.h"
#include "log/missed.h"
#include "log/old_logs.h"
#include "log/secrets.h"
#include "log/space.h"
#include "preload/record/pause.h"

namespace gpuguard::preload {
namespace {

// In microseconds, since a process keeps its pid through exec.
std::string LogName() {
  return Cat(log::NameStem(log::HostName(), getpid()), Now(CLOCK_REALTIME) / 1000, log::kExtension);
}

// More is read than is kept, since the end of a URL shows where its password is.
std::string CommandLine() {
  return log::RedactArguments(ReadStart("/proc/self/cmdline", 16 * log::kLongestCommand));
}

log::Identity OwnIdentity(const log::Placement& place, uint64_t loaded_ns) {
  log::Identity self;
  self.host = log::HostName();
  self.job = place.job;
  self.pid = getpid();
  self.parent_pid = getppid();
  self.process_group = getpgrp();
  self.rank = place.rank;
  self.node_rank = place.node_rank;
  self.local_rank = place.local_rank;
  self.world_size = place.world_size;
  self.restarts = place.restarts;
  self.start_ns = Now(CLOCK_REALTIME);
  self.loaded_ns = loaded_ns != 0 ? loaded_ns : self.start_ns;
  self.state = log::State::kRunning;
  return self;
}

std::string CannotCopy(const log::File& file, int error) {
  return Cat("cannot copy the log to ", file.path(), ": ", ErrorText(error), "; it is at ",
             file.live_path());
}

// Returns 0 or an errno value.
int AnnounceOnNetwork(const log::File& file, log::OldLogs& old_logs) {
  int error = file.Announce();
  old_logs.TidyOnNetwork(file.path(), log::MeansNoRoom(error));
  if (error != 0) error = file.Announce();
  if (error != 0) log::NoteMissedLog(log::FolderOf(file.path()), CannotCopy(file, error));
  return error;
}

}  // namespace

// What has to be known before there is a log.
struct Session::Start {
  Start(Settings chosen, uint64_t loaded_ns)
      : settings(std::move(chosen)), self(OwnIdentity(place, loaded_ns)) {}

  Settings settings;
  log::Placement place = log::FindPlacement(getenv, log::HostName());
  log::Identity self;
  log::OldLogs old_logs{self, settings.keep_bytes, settings.log_size};
};

Session::Session(Settings chosen, KernelNames& names, uint64_t loaded_ns)
    : Session(Start(std::move(chosen), loaded_ns), names) {}

Session::Session(Start&& start, KernelNames& names)
    : settings(std::move(start.settings)),
      output(settings),
      file(log::FolderFor(settings.dir), LogName(), settings.log_size,
           [&start](const std::string& folder, bool refused) {
             start.old_logs.TidyLocal(folder, refused);
           }),
      writer(file.memory()),
      sites(writer.heap(), [this](std::string_view text) { Notice(text); }),
      kernels(names, writer.heap()),
      order(writer.streams(), writer.header().sections[log::kStreams]),
      history(writer),
      ledger(writer, history) {
  log::Header& header = writer.header();
  header.start_ns = header.last_ns = Now(CLOCK_REALTIME);
  const log::Identity& self = start.self;
  const log::Placement& place = start.place;
  header.loaded_ns = self.loaded_ns;
  header.pid = self.pid;
  header.parent_pid = self.parent_pid;
  header.process_group = self.process_group;
  header.rank = place.rank;
  header.node_rank = static_cast<uint32_t>(place.node_rank) + 1;
  header.local_rank = static_cast<uint32_t>(place.local_rank) + 1;
  header.host = writer.heap().AddProcessText(self.host);
  header.command = writer.heap().AddProcessText(CommandLine());
  header.origin = {.launcher = writer.heap().AddProcessText(place.launcher),
                   .job = writer.heap().AddProcessText(place.job),
                   .world_size = place.world_size,
                   .restarts = place.restarts,
                   .boot = writer.heap().AddProcessText(log::BootId())};
  header.first_path = writer.heap().AddProcessText(file.live_path());
  if (file.is_on_network()) header.origin.live_path = header.first_path;
  header.sync_setting = writer.heap().AddProcessText(settings.sync.text());
  header.markers_setting = writer.heap().AddProcessText(settings.markers.text());
  header.graph_markers = settings.graph_markers ? 1 : 0;
  file.Reveal();

  for (const std::string& warning : settings.warnings) Notice(warning);
  if (file.problem().empty()) {
    output.Info(Cat("recording to ", file.path()));
  } else {
    output.Warn(
        Cat(file.problem(), "; verdicts still print, but leave no report (set GPUGUARD_DIR)"));
  }
  if (file.memory().size() < settings.log_size) {
    Notice(Cat("there was room for a log of only ", HumanBytes(file.memory().size())),
           Verbosity::kInfo);
  }
  if (const int error = file.is_on_network() ? AnnounceOnNetwork(file, start.old_logs) : 0) {
    Notice(CannotCopy(file, error));
  }
  if (const size_t removed = start.old_logs.removed()) {
    output.Info(Cat("removed ", Count(removed, "old log"),
                    " to stay within GPUGUARD_KEEP and leave room on the volume"));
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
  if (launches() == 0 || selector.empty() || selector.text() == "1") return;
  Notice(Cat(setting, '=', selector.text(), " chose none of ",
             Count(launches(), "launch", "launches"),
             "; gpuguard events shows their names and numbers"));
}

log::Snapshot Session::Freeze(log::Parts parts) {
  const log::Image image(file.memory().size());
  {
    const Pause pause(*this);
    const log::UnorderedAccess access;
    log::Freeze(writer, parts, image);
    if (marker_file)
      image.Put(writer.header().sections[log::kMarkers].offset, marker_file->markers());
  }
  return ReadFrozen(parts, image);
}

log::Snapshot Session::ReadFrozen(log::Parts parts, const log::Image& image) {
  log::Snapshot log = log::ReadFrozen(writer, parts, image);
  log.path = file.path();
  log.live_graph = live_graph;
  return log;
}

void Session::AwaitEvidence(uint64_t patience_ns) {
  for (const Deadline deadline(patience_ns);
       faulted && log::Acquire(writer.header().fault.frozen) == 0 && deadline.Pause();) {
  }
}

void Session::CopyLogToFolder(bool last_time) {
  std::unique_lock heap_lock(writer.heap().mutex(), std::defer_lock);
  if (last_time) heap_lock.lock();
  const int error = last_time ? file.Finish() : file.Save();
  if (last_time) heap_lock.unlock();
  if (error != 0 && file.is_on_network()) Notice(CannotCopy(file, error));
}

void Session::RecordExit(std::optional<int> status) {
  MoveMarkersToLog();
  log::Header& header = writer.header();
  log::Publish(header.last_ns, Now(CLOCK_REALTIME));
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

}  // namespace gpuguard::preload
