#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/diagnose/job.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"

// All text here is printable.
namespace gpuguard::render {

// The process as a member of its job, with a description in one line.
diagnose::Member Describe(const log::Snapshot& log, std::span<const diagnose::Finding> findings,
                          SiteNamer& namer);

// "illegal memory access", and that with where it happened.
std::string ErrorInBrief(const log::Event& event);
std::string FindingInBrief(const diagnose::Finding& finding, SiteNamer& namer);

// "rank 3" or "ranks 0-2, 5"
std::string RanksText(const std::vector<diagnose::RankRange>& ranges);
// The same, with pids for those that have no rank.
std::string MembersText(const diagnose::Job& job, const std::vector<size_t>& members);
// "torchrun job 7a1f, restart 1"
std::string JobName(const diagnose::Job& job);
// To follow that: ", 8 ranks; 7 logs from 2 hosts"
std::string JobSize(const diagnose::Job& job);
// "n1, n2, n3 and 5 more"
std::string HostsText(const diagnose::Job& job, const diagnose::Group& group);
// The first failure, or that there is none.
Document JobLead(const diagnose::Job& job);
// Sentences on what the order of failures rests on, and on where else to look.
std::vector<std::string> JobNotes(const diagnose::Job& job);
// The first failure, and then a line for each group.
Document JobDocument(const diagnose::Job& job);

}  // namespace gpuguard::render
