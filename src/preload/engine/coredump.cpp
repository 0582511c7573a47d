#include "preload/engine/coredump.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/descriptor.h"
#include "base/text.h"
#include "preload/engine/process.h"
#include "preload/record/blind_spots.h"
#include "preload/verdict/fault.h"

namespace gpuguard::preload {
namespace {

// Both are set before the handler is.
constinit const std::string* dump_path = nullptr;
constinit struct sigaction earlier_action {};

// An abort that has left no dump is not the driver's, and may come from anywhere, even malloc.
void OnAbort(int signal) {
  const int saved_errno = errno;
  Engine* engine = RunningEngine();
  if (engine != nullptr && IsEnabled() && chmod(dump_path->c_str(), 0600) == 0) {
    Shielded([engine] { OnAbortAfterDump(engine->session, ThisThread(*engine)); });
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
  if (getenv("CUDA_COREDUMP_FILE") != nullptr) {
    return session.Notice(
        "the dump goes to CUDA_COREDUMP_FILE; after a fault, give it to gpuguard report");
  }
  dump_path = new std::string(path);
  struct sigaction action {};
  action.sa_handler = OnAbort;
  sigaction(SIGABRT, &action, &earlier_action);
}

}  // namespace gpuguard::preload
