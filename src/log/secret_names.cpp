#include "log/secret_names.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace gpuguard::log {
namespace {

// Lists of words, with a space on both sides of each.
constexpr std::string_view kAlwaysSecret =
    " password passwords passwd passphrase passcode secret secrets credential credentials apikey"
    " apikeys accesskey secretkey privatekey authkey passkey masterkey licensekey accountkey"
    " authorization ";
constexpr std::string_view kSecretAtEnd =
    " pass pw pwd pat psk otp auth creds cookie cookies sig signature bearer jwt sas ";
// These make a secret of a key or a token wherever it stands in the name.
constexpr std::string_view kGrantors =
    " api access auth hf hub private secret refresh bearer session license wandb github openai"
    " anthropic aws ";
// Run into "pass", "pw" or "pwd". Other words are, as in "bypass" and "lowpass".
constexpr std::string_view kAccounts =
    " db sql mysql pg redis ssh ftp smtp mail proxy root user admin login key store ";
// Models have tokens and keys of their own.
constexpr std::string_view kOrdinaryTokens =
    " pad eos bos eot unk sep cls mask stop start end special placeholder per max min num next"
    " first last image video audio ";
constexpr std::string_view kOrdinaryKeys =
    " sort cache label text image video audio input output prompt response partition metric group"
    " target column dict public ";
// What is said about a secret, and is none.
constexpr std::string_view kAbout =
    " file files path dir id ids name env var type len length size count limit ttl timeout expiry"
    " mode method stdin prompt url endpoint ";
// The secret itself, in some form or for some purpose.
constexpr std::string_view kForms =
    " value string str hex base b v header prod dev test read write ";

bool IsIn(std::string_view list, std::string_view word) {
  return Contains(list, Cat(' ', word, ' '));
}

bool IsUpper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool IsLower(char letter) { return letter >= 'a' && letter <= 'z'; }

// "db.adminPassword2" has db, admin and password.
std::vector<std::string> PartsOf(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && IsUpper(name[i]) && IsLower(name[i - 1])) spaced += ' ';
    spaced += name[i];
  }
  return Words(Lower(spaced), " -_.0123456789");
}

// Also with something run into it, as in PGPASSWORD.
bool IsAlwaysSecret(std::string_view part) {
  for (; !part.empty(); part.remove_prefix(1)) {
    if (IsIn(kAlwaysSecret, part)) return true;
  }
  return false;
}

bool IsAccountsPassword(std::string_view part) {
  for (const std::string_view end : {"pass", "pw", "pwd"}) {
    if (part.ends_with(end)) return IsIn(kAccounts, part.substr(0, part.size() - end.size()));
  }
  return false;
}

}  // namespace

bool NamesSecret(std::string_view name) {
  constexpr size_t kLongestName = 128;
  auto parts = PartsOf(name.substr(name.size() - std::min(name.size(), kLongestName)));
  while (!parts.empty() && IsIn(kForms, parts.back())) parts.pop_back();
  if (parts.empty() || parts[0] == "no" || IsIn(kAbout, parts.back())) return false;
  for (size_t i = 0; i < parts.size(); ++i) {
    const bool granted = i > 0 && IsIn(kGrantors, parts[i - 1]);
    if (IsAlwaysSecret(parts[i]) || (granted && IsIn(" key keys token tokens ", parts[i]))) {
      return true;
    }
  }
  const std::string& last = parts.back();
  const std::string before = parts.size() > 1 ? parts[parts.size() - 2] : "-";
  if (last.ends_with("token")) return !IsIn(kOrdinaryTokens, before);
  if (last == "key") return !IsIn(kOrdinaryKeys, before);
  if (IsIn(" key token ", before) && IsIn(kGrantors, last)) return true;
  return IsIn(kSecretAtEnd, last) || IsAccountsPassword(last) ||
         (last.ends_with("key") && IsIn(kGrantors, last.substr(0, last.size() - 3)));
}

bool LooksLikeToken(std::string_view word) {
  // A name that merely begins alike has no long run of letters and digits.
  constexpr size_t kShortestRun = 20;
  return StartsWithAny(
             word, {"hf_",         "sk-",    "sk_live_", "ghp_",  "gho_",   "ghs_",      "ghu_",
                    "github_pat_", "glpat-", "xoxb-",    "xoxp-", "nvapi-", "wandb_v1_", "gsk_",
                    "xai-",        "r8_",    "pplx-",    "AKIA",  "ASIA",   "AIza",      "eyJ"}) &&
         std::ranges::any_of(Words(word, "-_."),
                             [](const std::string& run) { return run.size() >= kShortestRun; });
}

}  // namespace gpuguard::log
