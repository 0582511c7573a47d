#include "analysis/render/text.h"

#include "analysis/diagnose/diagnose.h"
#include "analysis/render/page.h"

namespace gpuguard::render {

std::string ProcessText(const log::Identity& process) {
  return Cat(process.rank >= 0 ? Cat("rank ", process.rank, ", ") : "", "host ",
             Printable(process.host), ", pid ", process.pid);
}

std::string ProcessText(const log::Snapshot& log) { return ProcessText(log::IdentityOf(log)); }

std::string FindingText(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer, Length length) {
  Page page(log, namer, length);
  std::visit([&page](const auto& which) { Write(page, which); }, finding);
  return page.Finish();
}

std::vector<std::string> NotesOn(const log::Snapshot& log, const SiteNamer& namer) {
  std::vector<std::string> notes = diagnose::Notices(log);
  std::ranges::move(namer.StaleFiles(), std::back_inserter(notes));
  return notes;
}

}  // namespace gpuguard::render
