#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <vector>

namespace gpuguard::stacks {

// The words of CPython's heap that lead from one object to another, with the values that they had.
class Trail {
 public:
  void Add(uintptr_t address, uint64_t value);
  bool operator==(const Trail&) const = default;

 private:
  friend class TrailCheck;

  struct Word {
    uintptr_t address;
    uint64_t value;

    bool operator==(const Word&) const = default;
  };

  std::vector<Word> words_;
};

// Finds out whether trails still hold, with one system call for a thousand words. They cannot be
// read directly, even in order from a live object: another thread may unmap a dict's entries just
// after the pointer to them has been seen to match.
class TrailCheck {
 public:
  // False if a sandbox forbids it.
  static bool IsPossible();

  void Clear();
  void Add(uintptr_t address, uint64_t value);
  void Add(const Trail& trail);
  size_t words() const { return places_.size(); }
  // How many of the words, from the first on, are as they were. It sets errno.
  size_t Run();
  bool AllHold() { return Run() == words(); }

 private:
  std::vector<iovec> places_;
  std::vector<uint64_t> expected_;
  std::vector<uint64_t> found_;
};

}  // namespace gpuguard::stacks
