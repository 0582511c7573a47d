#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace gpuguard::log {

// A process's place in a parallel job, as its launcher's variables tell it.
struct Placement {
  std::string_view launcher;
  std::string job;  // The same in every rank. It may be empty, and a later job may have it too.
  int32_t rank = -1;
  uint32_t world_size = 0;
  uint32_t restarts = 0;
  // Set if the worker is numbered only within its node. Its rank may then be unknown.
  int32_t node_rank = -1;
  int32_t local_rank = -1;
};

// `variable` is getenv, or stands in for it.
Placement FindPlacement(const std::function<const char*(const char*)>& variable,
                        std::string_view host);

}  // namespace gpuguard::log
