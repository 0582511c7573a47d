#pragma once

#include <string_view>

namespace gpuguard::log {

// Whether the value of a flag, variable, key or header with this name is likely to be a secret.
bool NamesSecret(std::string_view name);
// Whether this word has the form that a well-known service gives its tokens.
bool LooksLikeToken(std::string_view word);

}  // namespace gpuguard::log
