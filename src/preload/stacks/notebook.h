#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/frames.h"

namespace gpuguard::stacks {

// Finds the cells of IPython and Jupyter. Their code is compiled under the name of a file that does
// not exist, and only the interpreter has its number and its text. Thread-safe.
class Notebook {
 public:
  struct Cell {
    uint32_t number = 0;
    std::vector<std::string> lines;
  };

  // Sets the cell and the source of those among the calling thread's `frames` that are in one.
  void AddCells(std::span<PythonFrame> frames);

 private:
  std::mutex mutex_;
  std::map<std::string, Cell> cells_;
};

}  // namespace gpuguard::stacks
