#include "report/text.h"

#include "report/page.h"

namespace gpuguard::report {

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

}  // namespace gpuguard::report
