#include "log/secrets.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "log/secret_names.h"

namespace gpuguard::log {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kHidden = "***";
constexpr std::string_view kSpaces = " \t\r\n\0"sv;
constexpr std::string_view kLineEnds = "\r\n\0"sv;
constexpr std::string_view kQuotes = "\"'";
constexpr std::string_view kWordEnds = " \t\r\n\0\"'"sv;
constexpr std::string_view kNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

enum class Syntax { kArguments, kJoinedArguments, kSource };

struct Range {
  size_t begin;
  size_t end;
};

// Goes from name to name. Where the end of a value is in doubt, it hides too much.
class Redactor {
 public:
  Redactor(std::string_view text, Syntax syntax) : text_(text), syntax_(syntax) {}

  // Stops once it has `limit` bytes.
  std::string Run(size_t limit) const {
    std::string out;
    for (size_t at = 0; at < text_.size() && out.size() < limit;) {
      const size_t name_end = Skip(at, kNameLetters);
      const auto secret = name_end != at ? SecretAt({at, name_end}) : std::nullopt;
      const bool found = secret && secret->begin < secret->end && !IsSwitch(Of(*secret));
      const size_t shown = found ? secret->begin : std::max(name_end, at + 1);
      out.append(Of({at, shown})).append(found ? kHidden : "");
      at = found ? secret->end : shown;
    }
    return out;
  }

 private:
  static bool IsSwitch(std::string_view value) {
    const std::string word = Lower(value.substr(0, 6));
    return word == "true" || word == "false" || word == "none" || word == "null";
  }

  std::string_view Of(Range range) const {
    return From(range.begin).substr(0, range.end - range.begin);
  }
  std::string_view From(size_t at) const { return text_.substr(std::min(at, text_.size())); }
  bool Is(size_t at, std::string_view letters) const {
    return at < text_.size() && letters.find(text_[at]) != std::string_view::npos;
  }
  size_t Skip(size_t at, std::string_view letters) const {
    return std::min(text_.find_first_not_of(letters, at), text_.size());
  }
  size_t Find(size_t at, std::string_view letters) const {
    return std::min(text_.find_first_of(letters, at), text_.size());
  }
  size_t ArgumentEnd(size_t at) const { return Find(at, "\0"sv); }
  bool StartsArgument(size_t at) const {
    return syntax_ == Syntax::kArguments && at > 0 && text_[at - 1] == '\0';
  }
  // The argument after -c or -lc is a script, in which spaces part words.
  bool StartsScript(size_t at) const {
    const std::string_view before = text_.substr(0, at - 1);
    const std::string_view flag = before.substr(before.rfind('\0') + 1);
    return flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c');
  }

  // A quote with the backslashes that nested strings have put before it; or an empty string.
  std::string_view QuoteAt(size_t at) const {
    const size_t mark = Skip(at, "\\");
    return Is(mark, kQuotes) ? Of({at, mark + 1}) : "";
  }
  // The first from `at` that is not escaped further, or the end of the argument.
  size_t Closing(size_t at, std::string_view quote) const {
    const size_t end = ArgumentEnd(at);
    size_t found = text_.find(quote, at);
    while (found < end && text_[found - 1] == '\\') found = text_.find(quote, found + 1);
    return std::min(found, end);
  }

  // As a shell would part it. A quote that nothing closes is a letter like any other.
  size_t WordEnd(size_t at) const {
    const size_t end = ArgumentEnd(at);
    for (; at < end && !Is(at, kSpaces); ++at) {
      if (Is(at, "\\")) {
        ++at;
      } else if (Is(at, kQuotes)) {
        const size_t closing = Closing(at + 1, Of({at, at + 1}));
        if (closing != end) at = closing;
      }
    }
    return std::min(at, end);
  }

  size_t BracketsEnd(size_t at) const {
    const size_t end = ArgumentEnd(at);
    for (int depth = 0; at < end; ++at) {
      if (const std::string_view quote = QuoteAt(at); !quote.empty()) {
        at = Closing(at + quote.size(), quote) + quote.size() - 1;
      } else if (Is(at, "([{")) {
        ++depth;
      } else if (Is(at, ")]}") && --depth == 0) {
        return at + 1;
      }
    }
    return end;
  }

  // For a value that may have spaces in it.
  size_t PhraseEnd(size_t at) const {
    if (syntax_ != Syntax::kJoinedArguments) return Find(at, kLineEnds);
    if (From(at).starts_with(kHidden)) return at + kHidden.size();
    return std::min(text_.find(" -", at), text_.size());
  }

  // `end` is where it ends if it is not in quotes or brackets.
  std::optional<Range> Value(size_t at, size_t end) const {
    const size_t prefix = syntax_ == Syntax::kSource ? Skip(at, "bfru") : at;
    if (const std::string_view quote = QuoteAt(prefix); !quote.empty()) {
      const size_t begin = prefix + quote.size();
      const size_t closing = Closing(begin, quote);
      const size_t after = closing + quote.size();
      // In a shell, 'a'"b"c is one word.
      const bool goes_on = after < text_.size() && !Is(after, kSpaces) && !Is(after, ",;)]}");
      return Range{begin, goes_on ? WordEnd(at) : closing};
    }
    if (syntax_ == Syntax::kSource) {
      // A look-up in the environment may have a default.
      if (From(at).starts_with("os.")) return Range{at, Find(at, kLineEnds)};
      const bool has_literal = Is(at, "([{") && Find(at, kQuotes) < BracketsEnd(at);
      return has_literal ? std::optional(Range{at, BracketsEnd(at)}) : std::nullopt;
    }
    return Range{at, Is(at, "[{") ? std::max(BracketsEnd(at), end) : end};
  }

  // NAME=VALUE, NAME: VALUE and "NAME": VALUE.
  std::optional<Range> Assigned(Range name, size_t sign) const {
    const bool quoted_name = !QuoteAt(name.end).empty();
    const bool colon = Is(sign, ":");
    // After NAME= and a space, a shell's next word is no value.
    const bool spaced =
        colon || sign != name.end || syntax_ == Syntax::kSource || Is(Skip(sign + 1, " "), kQuotes);
    const size_t at = spaced ? Skip(sign + 1, " \t") : sign + 1;
    const size_t before = name.begin - 1;
    if (quoted_name) return Value(at, std::min(Find(at, ",}"), WordEnd(at)));
    if (Is(before, "?&") && !colon) return Range{at, std::min(Find(at, "&"), WordEnd(at))};
    if (Is(before, kQuotes) && QuoteAt(at).empty()) {
      return Range{at, Closing(at, Of({before, name.begin}))};
    }
    if (StartsArgument(name.begin) && !StartsScript(name.begin)) return Range{at, ArgumentEnd(at)};
    return Value(at, colon || MayHaveLostQuotes(name) ? PhraseEnd(at) : WordEnd(at));
  }

  // Once arguments are joined, nothing shows where a pass phrase ends.
  bool MayHaveLostQuotes(Range name) const {
    return syntax_ == Syntax::kJoinedArguments && Is(name.begin, "-") &&
           Contains(Lower(Of(name)), "pass");
  }

  // The word after `name`: the next argument, the next word of a script, or the next in a list.
  std::optional<Range> Following(Range name) const {
    size_t at = name.end + QuoteAt(name.end).size();
    if (at != name.end && Is(at, ",")) return Value(Skip(at + 1, " "), WordEnd(Skip(at + 1, " ")));
    if (!Is(at, kSpaces)) return std::nullopt;
    if (StartsArgument(at + 1)) {
      size_t end = ArgumentEnd(at + 1);
      // A flag in the plural takes all up to the next.
      const bool plural =
          Of(name).starts_with("--") && Of(name).ends_with('s') && !Of(name).ends_with("ss");
      while (plural && end + 1 < text_.size() && !Is(end + 1, "-")) end = ArgumentEnd(end + 1);
      return UnlessFlag({at + 1, end});
    }
    for (at = Skip(at, " \t"); From(at).starts_with("\\\n");) at = Skip(at + 2, " \t");
    const auto value = Value(at, MayHaveLostQuotes(name) ? PhraseEnd(at) : WordEnd(at));
    return value && UnlessFlag({at, WordEnd(at)}) ? value : std::nullopt;
  }

  // ("NAME", "VALUE"), and {"name": "NAME", "value": "VALUE"}.
  std::optional<Range> Paired(Range name) const {
    const size_t comma = name.end + QuoteAt(name.end).size();
    if (comma == name.end || !Is(comma, ",") || !Is(name.begin - 1, kQuotes)) return std::nullopt;
    size_t at = Skip(comma + 1, " ");
    if (QuoteAt(at).empty()) return std::nullopt;
    const std::string key = Cat(QuoteAt(at), "value", QuoteAt(at), ':');
    if (From(at).starts_with(key)) at = Skip(at + key.size(), " ");
    return Value(at, std::min(Find(at, ",}"), WordEnd(at)));
  }

  // A token may begin with one dash.
  std::optional<Range> UnlessFlag(Range word) const {
    const std::string_view text = Of(word);
    const bool flag = text.starts_with("--") || (text.starts_with('-') && text.size() == 2);
    return flag ? std::nullopt : std::optional(word);
  }

  // The part before the @ of a URL or of USER:PASSWORD@HOST, which begins at `at`.
  std::optional<Range> Password(size_t at, std::string_view scheme) const {
    const bool is_web = scheme.starts_with("http");
    const bool user_may_be_token = is_web || StartsWithAny(scheme, {"redis", "nats", "ws"});
    std::string_view rest = Of({at, Find(at, kSpaces)});
    rest = rest.substr(0, rest.find("://"));
    const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
    const size_t colon = authority.find(':');
    if (colon == std::string_view::npos) {
      const size_t sign = authority.rfind('@');
      if (sign == std::string_view::npos || !user_may_be_token) return std::nullopt;
      return Range{at, at + sign};
    }
    const size_t begin = at + colon + 1;
    const size_t digits_end = Skip(begin, "0123456789");
    const bool is_port =
        digits_end != begin && !Contains(authority, "@") && !Is(digits_end, kNameLetters);
    if ((is_port && (is_web || !Contains(rest, "@"))) || rest.starts_with('[')) return std::nullopt;
    const size_t sign = rest.rfind('@');
    if (sign != std::string_view::npos && sign > colon) {
      // Some services take a token for the user, and anything for the password.
      constexpr size_t kLongestUser = 19;
      return Range{colon > kLongestUser ? at : begin, at + sign};
    }
    const bool cut = text_.size() >= kLongestCommand - 1 && at + rest.size() == text_.size();
    return cut && !Contains(rest, "@") ? std::optional(Range{begin, text_.size()}) : std::nullopt;
  }

  std::optional<Range> ByName(Range name) const {
    const size_t sign = Skip(Skip(name.end + QuoteAt(name.end).size(), "]"), " \t");
    // A line on a stack computes what it assigns, and `key` and `token` are everyday variables.
    if (syntax_ == Syntax::kSource && name.begin == 0 && sign != name.end &&
        QuoteAt(Skip(sign + 1, " \t")).empty())
      return std::nullopt;
    if (Is(sign, "=:")) return From(sign).starts_with("==") ? std::nullopt : Assigned(name, sign);
    // yacs and `aws configure set` take a key and its value as two words.
    const std::string_view word = Of(name);
    const bool is_key = syntax_ != Syntax::kSource && Is(name.begin - 1, kSpaces) &&
                        (ContainsAny(word, {"_", ".", "-"}) || IsAfter(name, "set")) &&
                        NamesSecret(word.substr(word.rfind('.') + 1));
    if (word.starts_with('-') || is_key) return Following(name);
    return word != "key" && word != "token" ? Paired(name) : std::nullopt;
  }

  // The first secret that `name` is, or introduces.
  std::optional<Range> SecretAt(Range name) const {
    const std::string_view word = Of(name);
    if (LooksLikeToken(word)) return name;
    if (From(name.end).starts_with("://")) return Password(name.end + 3, word);
    if (word == "hooks.slack.com" && Is(name.end, "/")) {
      return Range{name.end + 1, Find(name.end, kWordEnds)};
    }
    if (word == "Bearer" && Is(name.end, " ")) {
      return Range{name.end + 1, Find(name.end + 1, kWordEnds)};
    }
    if (NamesSecret(word)) {
      if (const auto value = ByName(name)) return value;
    }
    if (syntax_ == Syntax::kSource) return std::nullopt;
    if (word == "-u" || word == "--user" || word == "--proxy-user") return AfterUser(name);
    if ((word == "login" && IsAfter(name, "wandb")) || word == "--relogin") return Following(name);
    if (word == "-p" && IsAfter(name, "sshpass")) return Following(name);
    if (!Is(name.end, ":")) return std::nullopt;
    // An image's name has the same form, with a digest behind it.
    const std::string_view rest = Of({name.end, Find(name.end, kWordEnds)});
    const bool has_host = Contains(rest.substr(0, rest.find('/')), "@") && !Contains(rest, "@sha");
    return has_host ? Password(name.begin, "") : std::nullopt;
  }

  bool IsAfter(Range name, std::string_view word) const {
    return name.begin > 0 && text_.substr(0, name.begin - 1).ends_with(word);
  }

  // curl's USER:PASSWORD. Docker has UID:GID there.
  std::optional<Range> AfterUser(Range flag) const {
    const auto value = Is(flag.end, "=") ? Assigned(flag, flag.end) : Following(flag);
    const size_t colon = value ? Find(value->begin, ":") : text_.size();
    if (!value || colon >= value->end || Is(colon + 1, "/") ||
        Skip(value->begin, "0123456789:") >= value->end) {
      return std::nullopt;
    }
    return Range{colon + 1, value->end};
  }

  std::string_view text_;
  Syntax syntax_;
};

}  // namespace

std::string RedactArguments(std::string_view arguments) {
  std::string command = Redactor(arguments, Syntax::kArguments).Run(kLongestCommand);
  command.resize(std::min(command.size(), kLongestCommand));
  std::ranges::replace(command, '\0', ' ');
  return std::string(Trim(command));
}

std::string RedactCommand(std::string_view command) {
  return Redactor(command, Syntax::kJoinedArguments).Run(kLongestCommand);
}

std::string RedactSource(std::string_view line) {
  const std::string code = Redactor(line, Syntax::kSource).Run(kLongestCommand);
  // A literal or a comment may hold a command, or a connection string.
  std::string out;
  for (std::string_view rest = code; !rest.empty();) {
    const size_t opening = rest.find_first_of(kQuotes);
    if (const size_t comment = rest.find('#'); comment < opening) {
      return out.append(rest.substr(0, comment + 1))
          .append(RedactCommand(rest.substr(comment + 1)));
    }
    if (opening == std::string_view::npos) return out.append(rest);
    const size_t closing = std::min(rest.find(rest[opening], opening + 1), rest.size());
    out.append(rest.substr(0, opening + 1))
        .append(RedactCommand(rest.substr(opening + 1, closing - opening - 1)))
        .append(rest.substr(closing, 1));
    rest.remove_prefix(std::min(closing + 1, rest.size()));
  }
  return out;
}

}  // namespace gpuguard::log
