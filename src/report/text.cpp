#include "report/text.h"

#include "report/page.h"

namespace gpuguard::report {

std::string ProcessText(const log::Snapshot& log) {
  return Cat(log.header.rank >= 0 ? Cat("rank ", log.header.rank, ", ") : "", "host ",
             Printable(log.heap.Text(log.header.host)), ", pid ", log.header.pid);
}

std::string FindingText(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer, Length length) {
  Page page(log, namer, length);
  std::visit([&page](const auto& which) { Write(page, which); }, finding);
  return page.Finish();
}

}  // namespace gpuguard::report
