#pragma once

#include <csignal>
#include <string>
#include <string_view>

namespace gpuguard {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// A closed pipe or a file-size limit answers a write with a fatal signal. While one of these
// lives, the calling thread gets only the error.
class QuietWrites {
 public:
  QuietWrites();
  ~QuietWrites();
  QuietWrites(const QuietWrites&) = delete;
  QuietWrites& operator=(const QuietWrites&) = delete;

 private:
  sigset_t mask_before_{};
  sigset_t pending_before_{};
};

// Returns 0 or an errno value, and raises no signal.
int WriteAll(int descriptor, std::string_view bytes);

// The first `limit` bytes of a regular file; empty if there is none.
std::string ReadStart(const std::string& path, size_t limit);

std::string ErrorText(int error);

}  // namespace gpuguard
