#include "cli/commands/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <stdexcept>

#include "base/text.h"
#include "log/format.h"

namespace gpuguard::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStdout = "-";
constexpr size_t kBufferBytes = size_t{1} << 16;

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_ == kStdout) return;
  if (path_.empty()) throw std::runtime_error("the name of the file to write is empty");
  RefuseLog();
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) Fail("it is a folder");
  if (access(path_.c_str(), W_OK) == 0) return;
  if (errno != ENOENT) Fail(ErrorText(errno));
  const fs::path folder = fs::path(path_).parent_path() / ".";
  if (access(folder.c_str(), W_OK) != 0) Fail(ErrorText(errno));
}

void OutputFile::Fail(std::string_view cause) const {
  throw std::runtime_error(Cat("cannot write ", path_, ": ", cause));
}

// Truncating a live log would kill its process. A damaged one has only its name to show what it is.
void OutputFile::RefuseLog() const {
  const std::string_view magic(log::kMagic.data(), log::kMagic.size());
  std::error_code ignored;
  if (ReadStart(path_, magic.size()) == magic) Fail("it is a gpuguard log; name another file");
  if (path_.ends_with(log::kExtension) ||
      fs::canonical(path_, ignored).extension() == log::kExtension) {
    Fail("only logs have such names; name another file");
  }
}

void OutputFile::Write(std::string_view bytes) {
  pending_ += bytes;
  if (pending_.size() >= kBufferBytes) Flush();
}

void OutputFile::Flush() {
  if (path_ == kStdout) {
    if (!(std::cout << pending_)) throw std::runtime_error("cannot write the output");
  } else {
    if (!file_) {
      RefuseLog();
      file_.emplace(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666));
      if (!*file_) Fail(ErrorText(errno));
    }
    if (const int error = WriteAll(file_->get(), pending_); error != 0) Fail(ErrorText(error));
  }
  pending_.clear();
}

void OutputFile::Finish() {
  Flush();
  // A network file system may report a full disk only when a descriptor is closed.
  if (file_ && close(dup(file_->get())) != 0) Fail(ErrorText(errno));
}

}  // namespace gpuguard::cli
