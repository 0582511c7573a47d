#pragma once

#include <cstddef>

#include "hooks/abi.h"

// Gives an allocation's arguments another size than the program asked for. Every function that
// takes bytes or rows starts in one of these two ways.
namespace gpuguard::hooks {

template <class... Rest>
void Resize(size_t size, Address* /*out*/, size_t& bytes, const Rest&... /*rest*/) {
  bytes = size;
}

template <class... Rest>
void Resize(size_t size, Address* /*out*/, size_t* /*pitch*/, size_t /*width*/, size_t& rows,
            const Rest&... /*rest*/) {
  rows = size;
}

template <class... Args>
concept Resizable = requires(Args... args) {
  Resize(0, args...);
};

}  // namespace gpuguard::hooks
