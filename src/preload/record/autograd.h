#pragma once

#include <atomic>
#include <cstdint>

// What the hooks tell of PyTorch's autograd graph.
namespace gpuguard::preload {

// Stands for one node. Those that a thread makes one after another are consecutive.
enum class AutogradNode : uint64_t { kNone };

// The node whose backward this thread is running.
inline AutogradNode& RunningNode() noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local AutogradNode node{};
  return node;
}

// Whether the nodes that have run were those that had been seen made.
enum class AutogradState : uint8_t { kUnseen, kFollowed, kUnknownLayout };
[[gnu::visibility("hidden")]] inline constinit std::atomic<AutogradState> autograd_state{};

// Once a pass has been announced, the driver's calls need not be watched for the next.
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> passes_are_announced = false;

// The calling thread is making `node`, or beginning a pass. These start no log, and keep errno.
void OnAutogradNode(AutogradNode node) noexcept;
void OnBackwardPass() noexcept;

}  // namespace gpuguard::preload
