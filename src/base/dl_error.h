#pragma once

namespace gpuguard {

// Every dl* call discards the message that dlerror() was about to give the host. Hold one of these
// around ours.
class DlErrorKeeper {
 public:
  DlErrorKeeper();
  ~DlErrorKeeper();
  DlErrorKeeper(const DlErrorKeeper&) = delete;
  DlErrorKeeper& operator=(const DlErrorKeeper&) = delete;

 private:
  char* message_ = nullptr;
};

// Takes `message`, which came from malloc, as what the host's next dlerror() gives.
void SetDlError(char* message) noexcept;
void ClearDlError() noexcept;

// For the dlerror hook: what to return, given glibc's answer.
char* DeliverDlError(char* message) noexcept;

}  // namespace gpuguard
