#include "analysis/diagnose/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "analysis/diagnose/diagnose.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace gpuguard::diagnose {
namespace {

// In one write, since the job's processes share the file. On another host it is not there.
void AppendEntry(const log::File& file, std::string_view finding, std::string_view printed_to) {
  const char* path = secure_getenv(kManifestVariable);
  if (path == nullptr || file.path().empty()) return;
  const Descriptor manifest(
      open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (!manifest) return;
  WriteAll(manifest.get(),
           Cat(file.path(), '\0', file.live_path(), '\0', finding, '\0', printed_to, '\0'));
}

}  // namespace

void AddToManifest(const log::File& file) { AppendEntry(file, {}, {}); }

void AddToManifest(const log::File& file, const Finding& printed) {
  AppendEntry(file, FindingKey(printed), StderrKey());
}

std::string FindingKey(const Finding& finding) {
  // The times of these two change as the process goes on.
  if (std::holds_alternative<HangFinding>(finding)) return "hang";
  if (const auto* found = std::get_if<MisuseFinding>(&finding)) {
    const log::Misuse& misuse = found->misuse;
    return Cat("misuse ", static_cast<int>(misuse.kind), ' ', misuse.cause.end_ns, ' ',
               misuse.context.end_ns);
  }
  return Cat(finding.index(), ' ', TimeOf(finding));
}

std::string StderrKey() {
  struct stat status {};
  if (fstat(STDERR_FILENO, &status) != 0) return "closed";
  const bool passed_on =
      S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(STDERR_FILENO) != 0;
  return Cat(passed_on ? kPassedOn : '>', status.st_dev, ' ', status.st_ino);
}

std::vector<ManifestEntry> ParseManifest(std::string_view bytes) {
  std::vector<ManifestEntry> entries;
  while (true) {
    ManifestEntry entry;
    for (std::string* field : {&entry.path, &entry.live_path, &entry.finding, &entry.printed_to}) {
      const size_t end = bytes.find('\0');
      if (end == std::string_view::npos) return entries;
      *field = bytes.substr(0, end);
      bytes.remove_prefix(end + 1);
    }
    entries.push_back(std::move(entry));
  }
}

}  // namespace gpuguard::diagnose
