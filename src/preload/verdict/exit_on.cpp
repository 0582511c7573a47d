#include "preload/verdict/exit_on.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::preload {

// By system call, since before glibc 2.34 the functions need librt.
LastResort::LastResort(bool wanted) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  const itimerspec time{.it_interval = {}, .it_value = {60, 0}};
  if (wanted && syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer_) == 0) {
    syscall(SYS_timer_settime, timer_, 0, &time, nullptr);
  }
}

LastResort::~LastResort() {
  if (timer_ >= 0) syscall(SYS_timer_delete, timer_);
}

void EndProcess(Session& session, Ending why, const Pause& /*pause*/) {
  const int status = static_cast<int>(why);
  session.Notice(Cat("ending the process with status ", status,
                     ", as GPUGUARD_EXIT_ON=", why == Ending::kFault ? "fault" : "hang", " asks"));
  session.RecordExit(status);
  session.CopyLogToFolder(true);
  // The program's last words are worth having, but not worth waiting for another thread's lock.
  const QuietWrites quiet;
  if (ftrylockfile(stdout) == 0) fflush_unlocked(stdout);
  _exit(status);
}

}  // namespace gpuguard::preload
