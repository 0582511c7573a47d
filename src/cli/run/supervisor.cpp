#include "cli/run/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "cli/run/signal_relay.h"
#include "cli/subprocess.h"

namespace gpuguard::cli {
namespace {

// Waits for a signal. It takes one of each number that is pending, so that a stream of a low one
// cannot keep the others out.
std::vector<siginfo_t> ReceiveSignals() {
  sigset_t wanted;
  sigfillset(&wanted);
  std::vector<siginfo_t> signals;
  constexpr timespec kAtOnce{};
  for (siginfo_t info{}; sigtimedwait(&wanted, &info, signals.empty() ? nullptr : &kAtOnce) > 0;) {
    sigdelset(&wanted, info.si_signo);
    signals.push_back(info);
  }
  return signals;
}

}  // namespace

int Supervise(const std::vector<std::string>& command, LogSaver& saver) {
  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &inherited);
  const pid_t job = Fork([&] {
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
    Exec(command);
  });
  const SignalRelay relay(job);
  saver.Start();
  bool asked_to_stop = false;
  bool job_stopped = false;
  while (true) {
    for (const siginfo_t& info : ReceiveSignals()) {
      const int signal = info.si_signo;
      if (signal == SIGCHLD) continue;
      saver.NoteSignal(signal);
      relay.PassOn(info);
      if (IsStopSignal(signal)) asked_to_stop = true;
      if (signal == SIGCONT) asked_to_stop = job_stopped = false;
    }

    // Any child: as a container's first process, we inherit the orphans.
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      if (pid != job) continue;
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
      job_stopped = WIFSTOPPED(status);
    }
    // The shell waits for us to stop. Whoever stops the job alone will also continue it alone.
    if (asked_to_stop && job_stopped) {
      // Unblocking the signal that came would let the next one stop us without the job.
      raise(SIGSTOP);
      asked_to_stop = false;
    }
  }
}

int EndLike(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  // Our core would replace the job's.
  prctl(PR_SET_DUMPABLE, 0);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, WTERMSIG(status));
  signal(WTERMSIG(status), SIG_DFL);
  raise(WTERMSIG(status));
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  // A container's first process cannot signal itself.
  return 128 + WTERMSIG(status);
}

}  // namespace gpuguard::cli
