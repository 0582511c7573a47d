#pragma once

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "hooks/abi.h"
#include "hooks/library.h"

namespace gpuguard::hooks {

// Makes calls of ours in a library that both vendors spell alike: the CUDA driver, or HIP.
class OwnCalls {
 public:
  // `anchor` is any function of the library.
  OwnCalls(Vendor vendor, const void* anchor) : hip_(vendor == Vendor::kHip), anchor_(anchor) {
    Bind("ThreadExchangeStreamCaptureMode", exchange_capture_mode_);
    if (!hip_) return;
    Bind("PeekAtLastError", peek_at_last_error_);
    Bind("GetLastError", get_last_error_);
  }

  bool hip() const { return hip_; }
  // Only ROCm 6.2 and later have a name for the legacy stream.
  Address Spelled(Address stream) const { return hip_ && stream == kLegacyStream ? 0 : stream; }

  // `name` lacks the vendor's prefix.
  template <class Function>
  void Bind(const char* name, Function*& function) const {
    BindBeside(anchor_, Cat(hip_ ? "hip" : "cu", name).c_str(), function);
  }

  // Returns the status, and takes a failure out of HIP's last error again.
  template <class... Parameters, class... Arguments>
  int operator()(int (*function)(Parameters...), Arguments... arguments) const {
    if (function == nullptr) return kErrorNotSupported;
    const bool was_clear = peek_at_last_error_ != nullptr && get_last_error_ != nullptr &&
                           peek_at_last_error_() == kSuccess;
    const int status = function(arguments...);
    if (status != kSuccess && was_clear) get_last_error_();
    return status;
  }

  // For calls that a capture, on any thread, would forbid as unsafe. `work` must not throw.
  template <class Work>
  auto DespiteCaptures(Work work) const {
    int mode = kCaptureModeRelaxed;
    const bool relaxed = (*this)(exchange_capture_mode_, &mode) == kSuccess;
    const auto result = work();
    if (relaxed) (*this)(exchange_capture_mode_, &mode);
    return result;
  }

  // For calls that must follow a failed one of the program's. Before ROCm 7 they would erase its
  // error, and nothing can put that back; but each thread has its own. So `work` must not depend on
  // the thread, and must not throw.
  template <class Work>
  void KeepingLastError(Work work) const {
    const auto run = [](void* data) -> void* {
      (*static_cast<Work*>(data))();
      return nullptr;
    };
    const bool pending = peek_at_last_error_ != nullptr && peek_at_last_error_() != kSuccess;
    if (const auto thread = pending ? StartThread(run, &work) : std::nullopt) {
      pthread_join(*thread, nullptr);
    } else {
      work();
    }
  }

 private:
  bool hip_;
  const void* anchor_;
  int (*exchange_capture_mode_)(int*) = nullptr;
  int (*peek_at_last_error_)() = nullptr;
  int (*get_last_error_)() = nullptr;
};

}  // namespace gpuguard::hooks
