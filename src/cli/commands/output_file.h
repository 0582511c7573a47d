#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace gpuguard::cli {

// A file that the user has named for a result; "-" is stdout. Every failure throws
// std::runtime_error with the path and the cause.
class OutputFile {
 public:
  // Refuses at once a log, and a path that plainly cannot be written. The file is not touched until
  // there is something to write.
  explicit OutputFile(std::string path);

  void Write(std::string_view bytes);
  void Finish();

 private:
  [[noreturn]] void Fail(std::string_view cause) const;
  void RefuseLog() const;
  void Flush();

  std::string path_;
  std::optional<Descriptor> file_;
  std::string pending_;
};

}  // namespace gpuguard::cli
