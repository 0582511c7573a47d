#include "analysis/render/finding_writer.h"
#include "analysis/render/memory_text.h"
#include "model/libraries.h"

namespace gpuguard::render {

void Write(FindingWriter& out, const diagnose::LeakFinding& leak) {
  const log::Account& account = leak.account;
  const bool imported =
      account.holding == log::Holding::kIpc || account.holding == log::Holding::kReopened;
  out.Headline(Style::kWarning, account.device,
               Cat("likely leak of ", NameOf(account.holding), " memory"));
  out.Item("One site grew from ", HumanBytes(leak.bytes_then), " to ", HumanBytes(leak.bytes()),
           " in ", Count(leak.blocks(), imported ? "mapping" : "block"), ", over ",
           HumanDuration(leak.duration()),
           leak.launches() != 0 ? Cat(" and ", Count(leak.launches(), "launch", "launches")) : "",
           out.log().running ? ", and has not stopped" : ", and never stopped");
  out.Site(imported ? "opened at" : "allocated at", {.site = account.site, .flags = account.flags});
  if (imported) {
    out.Item("Each open needs a close of its own; until then the owner's memory stays in use.");
  } else if (const auto* cache = FindCachingAllocator(out.log().heap.Text(account.library))) {
    out.Item("That is where ", cache->name,
             "'s cache ran short, which need not be the line that keeps the memory.");
    out.Item("Look inside with ", cache->look_inside, '.');
  }
}

}  // namespace gpuguard::render
