#include "tests/sim/model/diagnostics.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "tests/sim/model/options.h"

namespace gpuguard::sim {

void Fail(const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "simulated GPU: %s\n", message);
  std::abort();
}

namespace {

void Append(const std::string& path, const char* line) {
  if (path.empty()) return;
  const int saved_errno = errno;
  // Opened each time, because some hosts close every descriptor.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0 || dprintf(file, "%s\n", line) < 0) Fail("cannot write to %s", path.c_str());
  close(file);
  errno = saved_errno;
}

}  // namespace

void Trace(const char* call) { Append(GetOptions().trace, call); }

void TraceRequest(size_t bytes) { Append(GetOptions().requests, std::to_string(bytes).c_str()); }

void TellTruth(const char* kernel) {
  static std::once_flag once;
  std::call_once(once, [&] { Append(GetOptions().truth, kernel); });
}

}  // namespace gpuguard::sim
