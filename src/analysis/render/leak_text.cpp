#include "analysis/render/memory_text.h"
#include "analysis/render/page.h"
#include "model/libraries.h"

namespace gpuguard::render {

void Write(Page& page, const diagnose::LeakFinding& leak) {
  const log::Account& account = leak.account;
  const bool imported =
      account.holding == log::Holding::kIpc || account.holding == log::Holding::kReopened;
  page.Line("gpuguard: likely leak of ", NameOf(account.holding), " memory",
            account.device >= 0 ? Cat(" on GPU ", account.device) : "", ", ",
            ProcessText(page.log()));
  page.Line("  One site grew from ", HumanBytes(leak.bytes_then), " to ", HumanBytes(leak.bytes()),
            " in ", Count(leak.blocks(), imported ? "mapping" : "block"), ", over ",
            HumanDuration(leak.duration()),
            leak.launches() != 0 ? Cat(" and ", Count(leak.launches(), "launch", "launches")) : "",
            page.log().running ? ", and has not stopped" : ", and never stopped");
  page.Site(imported ? "    opened at    " : "    allocated at ",
            {.site = account.site, .flags = account.flags});
  if (imported) {
    page.Line("  Each open needs a close of its own; until then the owner's memory stays in use.");
  } else if (const auto* cache = FindCachingAllocator(page.log().heap.Text(account.library))) {
    page.Line("  That is where ", cache->name,
              "'s cache ran short, which need not be the line that keeps the memory.");
    page.Line("  Look inside with ", cache->look_inside, '.');
  }
}

}  // namespace gpuguard::render
