#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The line that NVIDIA's driver prints for a failed device assert.
namespace gpuguard::diagnose {

struct Assertion {
  std::string file;
  uint32_t line = 0;
  std::string function;  // A signature, a bare name, or whatever a compiler chose to put there.
  std::array<uint32_t, 3> block{};
  std::array<uint32_t, 3> thread{};
  std::string condition;
};

std::optional<Assertion> ParseAssertion(std::string_view line);

enum class Likeness {
  kNone,
  kName,       // A device function that another kernel calls could have that name too.
  kSignature,  // The same scope, name, template arguments and parameters, which no other function
               // can have.
};

// How far an assert's function is shown to be the kernel with this mangled name.
Likeness Compare(std::string_view function, const std::string& kernel);

}  // namespace gpuguard::diagnose
