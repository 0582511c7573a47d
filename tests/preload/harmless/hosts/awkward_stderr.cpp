// Usage: awkward_stderr STATE[,nonblocking][,storm][,no-descriptors][,late]
// Meets an allocation failure and a fault with its stderr in that state.
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <termios.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "gpu_work.h"

namespace {

void Must(bool done) {
  if (!done) _exit(99);
}

void Fill() {
  const int flags = fcntl(STDERR_FILENO, F_GETFL);
  fcntl(STDERR_FILENO, F_SETFL, flags | O_NONBLOCK);
  for (const std::string bytes(4096, '\0'); write(STDERR_FILENO, bytes.data(), bytes.size()) > 0;) {
  }
  fcntl(STDERR_FILENO, F_SETFL, flags);
}

// Each of these gives the end to read from.
int FullPipe(bool as_socket) {
  int ends[2];
  Must((as_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
  dup2(ends[1], STDERR_FILENO);
  Fill();
  return ends[0];
}

int Terminal() {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  Must(grantpt(master) == 0 && unlockpt(master) == 0);
  dup2(open(ptsname(master), O_RDWR | O_NOCTTY), STDERR_FILENO);
  return master;
}

// Returns only in a grandchild; the others pass on how it ended, or that it stopped.
void BecomeBackgroundJob() {
  const auto go_on_in_child = [] {
    int status = 0;
    if (const pid_t child = fork(); child != 0) {
      waitpid(child, &status, WUNTRACED);
      if (WIFSTOPPED(status)) kill(child, SIGKILL);
      _exit(status == 0 ? 0 : 98);
    }
  };
  go_on_in_child();
  termios modes{};
  Must(setsid() > 0 && ioctl(STDERR_FILENO, TIOCSCTTY, 0) == 0 &&
       tcgetattr(STDERR_FILENO, &modes) == 0);
  modes.c_lflag |= TOSTOP;
  Must(tcsetattr(STDERR_FILENO, TCSANOW, &modes) == 0);
  go_on_in_child();
  signal(SIGTTOU, SIG_DFL);
  setpgid(0, 0);
}

void LeaveRoomInPipe(int reader) {
  char page[4096];
  Must(read(reader, page, sizeof page) == sizeof page);
  Must(write(STDERR_FILENO, page, sizeof page - 1000) > 0);
}

void ApproachSizeLimit() {
  constexpr off_t kLimit = 32 << 20;
  const rlimit limit{kLimit, kLimit};
  dup2(memfd_create("messages", 0), STDERR_FILENO);
  Must(setrlimit(RLIMIT_FSIZE, &limit) == 0 && lseek(STDERR_FILENO, kLimit - 100, SEEK_SET) > 0);
}

// One thread keeps stderr locked, and another waits for it with the list of all files locked.
void LockStdio() {
  static std::atomic<bool> locked;
  std::thread([] {
    flockfile(stderr);
    locked = true;
    while (true) pause();
  }).detach();
  while (!locked) usleep(1000);
  std::thread([] { fflush(nullptr); }).detach();
  usleep(200'000);
}

void StartStorm() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &often, nullptr);
}

// Keeps all but the filling.
void ReadLate(int reader, const std::atomic<bool>& done, std::string& text) {
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  tcflow(STDERR_FILENO, TCOON);
  for (bool last_round = false; !last_round;) {
    last_round = done;
    char bytes[4096];
    for (pollfd input{reader, POLLIN, 0}; poll(&input, 1, 50) != 0;) {
      if ((input.revents & POLLIN) == 0) continue;
      text.append(bytes, std::max<ssize_t>(read(reader, bytes, sizeof bytes), 0));
    }
  }
  std::erase(text, '\0');
}

}  // namespace

int main(int, char** argv) {
  const std::string words = argv[1];
  const std::string state = words.substr(0, words.find(','));
  const auto has = [&](const char* word) { return words.find(word) != std::string::npos; };
  int reader = -1;
  if (has("pipe") || has("socket")) reader = FullPipe(has("socket"));
  if (has("terminal")) reader = Terminal();
  if (state == "nearly-full-pipe") LeaveRoomInPipe(reader);
  if (state == "stopped-terminal") Must(tcflow(STDERR_FILENO, TCOOFF) == 0);
  if (state == "background-terminal") BecomeBackgroundJob();
  if (state == "size-limit") ApproachSizeLimit();
  if (has("nonblocking")) fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
  if (state == "stdio") LockStdio();
  if (has("no-descriptors")) {
    Work();
    const rlimit few{3, 3};
    setrlimit(RLIMIT_NOFILE, &few);
  }
  if (has("storm")) StartStorm();
  std::atomic<bool> done = false;
  std::string text;
  std::thread late;
  if (has("late")) late = std::thread([&] { ReadLate(reader, done, text); });

  const int flags = fcntl(STDERR_FILENO, F_GETFL);
  WorkAndFail();
  printf("flags kept: %d\n", flags == fcntl(STDERR_FILENO, F_GETFL));
  if (state == "nearly-full-pipe" || state == "size-limit") {
    const std::string own(state == "size-limit" ? 50 : 900, 'x');
    printf("wrote %zd\n", write(STDERR_FILENO, own.data(), own.size()));
  }
  done = true;
  if (late.joinable()) late.join();
  printf("%s", text.c_str());
  fflush(stdout);
  // exit would wait for the list of files.
  _exit(0);
}
