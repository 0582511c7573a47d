#pragma once

#include <pthread.h>

#include <csignal>
#include <optional>

namespace gpuguard {

// Starts a thread on which none of the host's signals can land.
inline std::optional<pthread_t> StartThread(void* (*run)(void*), void* data) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, run, data) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started ? std::optional(thread) : std::nullopt;
}

}  // namespace gpuguard
