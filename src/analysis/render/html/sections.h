#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/job.h"
#include "analysis/render/document.h"
#include "analysis/render/html/markup.h"
#include "analysis/render/sites.h"

// The parts that the page is put together from.
namespace gpuguard::render::html {

// With its style and a header, which names the command that wrote it.
std::string WholePage(std::string_view command, std::string_view title, const Html& links,
                      const Html& main);
Html UnreadLogsNote();

// A finding, laid out to wrap on any width. `heading` is the element for its first line.
Html Verdict(const Document& verdict, std::string_view heading);
// Its properties as a list, and its other lines below them.
Html Details(const Document& details);
// A cell for each rank, and a row for each group of processes that ended alike.
Html Ranks(const diagnose::Job& job);
// A lane for each stream, and under them the same calls as a list. `findings` have the leading one
// first, and `id` is unique in the page.
Html Timeline(const log::Snapshot& log, const std::vector<diagnose::Finding>& findings,
              SiteNamer& namer, std::string_view id);
// For each GPU and other place, what each site held over the run.
Html MemoryCharts(const log::Snapshot& log, std::optional<uint64_t> failure_ns, SiteNamer& namer);

}  // namespace gpuguard::render::html
