#include "preload/engine/coredump.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "base/descriptor.h"
#include "base/text.h"
#include "log/machine.h"
#include "preload/engine/process.h"
#include "preload/record/blind_spots.h"
#include "preload/verdict/fault.h"

namespace gpuguard::preload {
namespace {

// Where the driver will write the dump.
struct DumpPlace {
  std::string start;
  std::optional<std::string> after_time = {};  // If the path has the time in it.
  time_t since = 0;                            // An older file is another run's.
  bool may_be_shared = false;                  // With other processes.
};
using PathBuffer = std::array<char, PATH_MAX>;

// Both are set before the handler is.
constinit const DumpPlace* dump_place = nullptr;
constinit struct sigaction earlier_action {};

DumpPlace UsersPlace(std::string path) {
  for (const auto& [mark, value] : {std::pair("%h", log::HostName()), {"%p", Cat(getpid())}}) {
    for (size_t at = 0; (at = path.find(mark, at)) != std::string::npos; at += value.size()) {
      path.replace(at, 2, value);
    }
  }
  const size_t at = path.find("%t");
  DumpPlace place{.start = path.substr(0, at), .since = time(nullptr) - 1, .may_be_shared = true};
  if (at != std::string::npos) place.after_time = path.substr(at + 2);
  return place;
}

// Allocates nothing, so it tries each second at which the dump may have begun.
bool FindDump(const DumpPlace& place, PathBuffer& path) {
  constexpr time_t kLongestDump = 600;
  const time_t now = time(nullptr);
  for (time_t at = now; at >= (place.after_time ? now - kLongestDump : now); --at) {
    if (place.after_time) {
      snprintf(path.data(), path.size(), "%s%ld%s", place.start.c_str(), at,
               place.after_time->c_str());
    } else {
      snprintf(path.data(), path.size(), "%s", place.start.c_str());
    }
    if (struct stat file{}; stat(path.data(), &file) == 0 && file.st_mtime >= place.since)
      return true;
  }
  return false;
}

// An abort that has left no dump is not the driver's, and may come from anywhere, even malloc.
void OnAbort(int signal) {
  const int saved_errno = errno;
  Engine* engine = RunningEngine();
  if (PathBuffer path{}; engine != nullptr && IsEnabled() && FindDump(*dump_place, path)) {
    Shielded([&] {
      if (dump_place->may_be_shared && !IsOwnDump(path.data())) return;
      chmod(path.data(), 0600);
      OnAbortAfterDump(engine->session, ThisThread(*engine), path.data());
    });
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
  errno = saved_errno;
}

std::string Obstacle(const Session& session) {
  if (getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != nullptr) {
    return "CUDA_ENABLE_COREDUMP_ON_EXCEPTION is set; gpuguard report reads any dump that it makes";
  }
  if (session.file.live_path().empty()) return "there is no log for it to lie beside";
  if (Contains(session.file.live_path(), "%")) return "the driver would expand the % in its path";
  const std::string status = ReadStart("/proc/self/status", 4096);
  const bool traced = Contains(status, "\nTracerPid:") && !Contains(status, "\nTracerPid:\t0\n");
  return traced ? "the process is being debugged" : "";
}

}  // namespace

void ArmDumpIfWanted(const std::function<std::string(const std::string& path)>& arm) {
  // Merely starting the driver starts no log.
  if (RunningEngine() == nullptr && !ReadSettings(environ).coredump) return;
  Engine* engine = StartEngine();
  if (engine == nullptr || !engine->session.settings.coredump) return;
  Session& session = engine->session;
  const std::string path = log::DumpPathOf(session.file.live_path());
  std::string obstacle = Obstacle(session);
  if (obstacle.empty()) obstacle = arm(path);
  if (!obstacle.empty()) return session.Notice("GPUGUARD_COREDUMP arms no dump, since " + obstacle);
  NoteUnseenWork(log::kDumpArmed);
  const char* chosen = getenv("CUDA_COREDUMP_FILE");
  dump_place = new DumpPlace(chosen != nullptr ? UsersPlace(chosen) : DumpPlace{path});
  struct sigaction action {};
  action.sa_handler = OnAbort;
  sigaction(SIGABRT, &action, &earlier_action);
}

}  // namespace gpuguard::preload
