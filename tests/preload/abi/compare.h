#pragma once

#include <string>
#include <vector>

#include "tests/preload/abi/declarations.h"
#include "tests/preload/abi/rows.h"

namespace gpuguard::test {

// How a row's declaration, `ours`, differs from the vendor's: in the way that arguments are passed,
// in what their names say that they mean, and in the layout of the structs that they reach.
std::vector<std::string> Differences(const Row& row, const Function& ours, const Function& real);

std::vector<std::string> LayoutDifferences(const Shape& ours, const Shape& real);

bool IsStream(const Parameter& real);

}  // namespace gpuguard::test
