#pragma once

#include <optional>
#include <string>

namespace gpuguard::cli {

int Doctor(const std::optional<std::string>& program_name);

}  // namespace gpuguard::cli
