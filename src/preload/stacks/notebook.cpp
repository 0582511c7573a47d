#include "preload/stacks/notebook.h"

#include "base/text.h"
#include "preload/stacks/python.h"
#include "preload/stacks/python_heap.h"
#include "preload/stacks/python_interpreter.h"

namespace gpuguard::stacks {
namespace {

constexpr size_t kMostCells = 256;
constexpr int64_t kMostCellLines = 10'000;

// Such as /tmp/ipykernel_4121/2716057.py and <ipython-input-3-5f1b>.
bool MayBeCell(std::string_view file) {
  return ContainsAny(file, {"ipykernel", "ipython-input-"}) && !Contains(file, "-packages/");
}

// A cell's globals hold a method of the shell, which leads to its compiler and to linecache.
Notebook::Cell ReadCell(const std::string& file) {
  PythonHeap heap(*FindPython()->layout);
  PythonPointer method = nullptr;
  for (const PythonScope& scope : PythonScopes()) {
    if (method == nullptr && heap.Text(scope.file) == file) {
      method = heap.Value(scope.globals, "get_ipython");
    }
  }
  const PythonPointer compiler = heap.Attribute(heap.Member(method, "__self__"), "compile");
  Notebook::Cell cell{heap.Number(heap.Value(heap.Attribute(compiler, "_filename_map"), file)), {}};
  if (cell.number == 0) return cell;

  const auto global = [&heap](PythonPointer module, std::string_view name) {
    return heap.Value(heap.Member(module, "__dict__"), name);
  };
  const PythonPointer sys =
      heap.Value(heap.Member(heap.Member(method, "__func__"), "__globals__"), "sys");
  const PythonPointer cache = global(heap.Value(global(sys, "modules"), "linecache"), "cache");
  // An entry is a size, a time, the lines and a name.
  const PythonPointer lines = heap.Element(heap.Value(cache, file), 2);
  for (int64_t i = 0; i < kMostCellLines && heap.Element(lines, i) != nullptr; ++i) {
    cell.lines.push_back(heap.Text(heap.Element(lines, i)));
  }
  return cell;
}

}  // namespace

void Notebook::AddCells(std::span<PythonFrame> frames) {
  for (PythonFrame& frame : frames) {
    if (!MayBeCell(frame.file)) continue;
    const std::lock_guard lock(mutex_);
    if (cells_.size() > kMostCells) cells_.clear();
    const auto [known, fresh] = cells_.try_emplace(frame.file);
    if (fresh) known->second = ReadCell(frame.file);
    const Cell& cell = known->second;
    frame.cell = cell.number;
    if (frame.line != 0 && frame.line <= cell.lines.size())
      frame.source = cell.lines[frame.line - 1];
  }
}

}  // namespace gpuguard::stacks
