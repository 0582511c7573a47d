#include "cli/run/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <stdexcept>

#include "base/descriptor.h"
#include "base/text.h"
#include "cli/run/signal_relay.h"
#include "cli/subprocess.h"

namespace gpuguard::cli {
namespace {

void TakeDefaultAction(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  signal(number, SIG_DFL);
  raise(number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

// The job gets the mask and the ignored signals that we were started with.
pid_t StartJob(const std::vector<std::string>& command, const sigset_t& all) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &all, &mask);
  const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t job = fork();
  if (job < 0) throw std::runtime_error(Cat("cannot start the job: ", ErrorText(errno)));
  if (job != 0) return job;
  // SIGKILL cannot be passed on in any other way.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) raise(SIGKILL);
  signal(SIGCHLD, on_child);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  Exec(command);
}

}  // namespace

int Supervise(const std::vector<std::string>& command, LogSaver& saver) {
  sigset_t all;
  sigfillset(&all);
  const pid_t job = StartJob(command, all);
  SignalRelay relay(job);
  saver.Start();
  bool asked_to_stop = false;
  bool job_stopped = false;
  while (true) {
    for (const int signal : relay.Receive()) {
      saver.NoteSignal(signal);
      if (IsStopSignal(signal)) asked_to_stop = true;
      if (signal == SIGCONT) asked_to_stop = false;
    }
    relay.PassOnThoseDue();

    // Any child: as a container's first process, we inherit the orphans.
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      const bool ended = WIFEXITED(status) || WIFSIGNALED(status);
      if (pid == job && ended) return status;
      if (pid == job) job_stopped = WIFSTOPPED(status);
      if (ended) relay.NoteReaped(pid);
    }
    // The shell waits for us to stop. Whoever stops the job alone will also continue it alone.
    if (asked_to_stop && job_stopped && !relay.holds_any()) {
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
  TakeDefaultAction(WTERMSIG(status));
  // A container's first process cannot signal itself.
  return 128 + WTERMSIG(status);
}

}  // namespace gpuguard::cli
