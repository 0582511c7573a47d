#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "base/descriptor.h"

namespace gpuguard::preload {

// Hands file descriptors to the local processes that know their secrets. The first offer opens an
// abstract Unix socket, and starts a thread that answers it.
class DescriptorServer {
 public:
  struct Offer {
    std::array<char, 8> socket{};  // The name that the kernel chose.
    uint64_t secret = 0;
  };

  // It takes `descriptor` over, also if it fails.
  std::optional<Offer> Add(int descriptor);
  void Withdraw(const Offer& offer);

  // In any process. The descriptor is -1 if the offer no longer stands.
  static Descriptor Fetch(const Offer& offer);

 private:
  bool Start();
  void Serve();

  std::mutex mutex_;
  int socket_ = -1;
  std::array<char, 8> name_{};
  std::map<uint64_t, Descriptor> descriptors_;  // By secret.
};

}  // namespace gpuguard::preload
