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

// For the dlerror hook: turns the stand-in that a keeper left pending back into the host's message.
char* RestoreDlError(char* message) noexcept;

}  // namespace gpuguard
