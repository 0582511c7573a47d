#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/job.h"

// All text here is printable.
namespace gpuguard::render {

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
// The first failure, or that there is none; ended by a newline.
std::string JobLead(const diagnose::Job& job);
// Sentences on what the order of failures rests on, and on where else to look.
std::vector<std::string> JobNotes(const diagnose::Job& job);
// The first failure, and then a line for each group.
std::string JobText(const diagnose::Job& job);

}  // namespace gpuguard::render
