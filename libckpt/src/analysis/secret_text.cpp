#include "analysis/secret_text.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "support/strings.h"

namespace ckpt {
namespace {

using Parts = std::vector<std::string_view>;

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool is_word_character(char c) { return is_letter_or_digit(c) || c == '_' || c == '-'; }
bool is_key_character(char c) { return is_word_character(c) || c == '/' || c == '+'; }
bool is_path_character(char c) { return !contains(" \t\r\n\"'`,;()[]{}<>|", std::string_view(&c, 1)); }

std::string_view run_at(std::string_view text, std::size_t start, bool (*belongs)(char)) {
  text.remove_prefix(std::min(start, text.size()));
  return text.substr(0, std::ranges::find_if_not(text, belongs) - text.begin());
}

/// Calls `visit` where `start` begins a word. It returns how much it has dealt with.
template <typename Visit>
void for_each_start(std::string_view text, std::string_view start, Visit visit) {
  for (std::size_t at = text.find(start); at != text.npos;) {
    const std::size_t done = at > 0 && is_word_character(text[at - 1]) ? 0 : visit(at);
    at = text.find(start, at + std::max(done, start.size()));
  }
}

struct TokenForm {
  std::string_view prefix;
  std::size_t least_length;
  bool (*belongs)(char);
};

constexpr auto token_forms = std::to_array<TokenForm>({
    {"hf_", 30, is_letter_or_digit},
    {"api_org_", 30, is_letter_or_digit},
    {"ghp_", 36, is_letter_or_digit},
    {"gho_", 36, is_letter_or_digit},
    {"github_pat_", 50, is_word_character},
    {"glpat-", 20, is_word_character},
    {"wandb_v1_", 40, is_word_character},
    {"sk-proj-", 40, is_word_character},
    {"sk-ant-", 40, is_word_character},
    {"sk-", 32, is_letter_or_digit},
    {"xoxb-", 20, is_word_character},
    {"xoxp-", 20, is_word_character},
    {"AKIA", 16, is_letter_or_digit},
    {"AIza", 35, is_word_character},
});

/// Tokenizers have many a `token` that is no secret, so that word alone does not count.
bool names_credential(std::string_view key) {
  const std::string name = '_' + replace_all(lower_case(last_part(key, "./")), "-", "_");
  return std::ranges::any_of(
      std::array{"_api_key", "_apikey", "_secret", "_secret_key", "_access_key", "_private_key", "_password",
                 "_passwd", "_access_token", "_auth_token", "_api_token", "_hub_token", "_hf_token",
                 "_session_token", "_wandb_key", "_wandb_token", "_comet_key", "_neptune_token"},
      [&](const char* ending) { return name.ends_with(ending); });
}

bool looks_random(std::string_view value) {
  constexpr std::size_t shortest = 16;
  return value.size() >= shortest && std::ranges::all_of(value, is_key_character) &&
         value.find_first_of("0123456789") != value.npos &&
         value.find_first_not_of("0123456789") != value.npos;
}

/// `"api_key": "..."`, `api_key: ...` or `--api-key ...`.
void add_assignments(std::string_view text, Parts& found) {
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view word = run_at(text, at, is_word_character);
    at += std::max<std::size_t>(word.size(), 1);
    constexpr std::size_t longest_key = 64;
    if (word.size() < 6 || word.size() > longest_key || !contains("ydtnYDTN", word.substr(word.size() - 1)) ||
        !names_credential(word))
      continue;
    const std::string_view gap =
        run_at(text, at, [](char c) { return contains(" \"'\\:=", std::string_view(&c, 1)); });
    const std::string_view value = run_at(text, at + gap.size(), is_key_character);
    if (!looks_random(value)) continue;
    found.push_back(value);
    at += gap.size() + value.size();
  }
}

void add_url_passwords(std::string_view text, Parts& found) {
  for (std::size_t at = text.find("://"); at != text.npos; at = text.find("://", at + 3)) {
    const std::string_view authority =
        run_at(text, at + 3, [](char c) { return c != '/' && is_path_character(c); });
    const std::size_t colon = authority.find(':');
    const std::size_t end = authority.rfind('@');
    if (end != authority.npos && colon < end - 1 && end > 0 && authority[colon + 1] != '$')
      found.push_back(authority.substr(colon + 1, end - colon - 1));
  }
}

bool is_absolute_path(std::string_view text) {
  const bool is_windows = text.size() > 3 && text.substr(1, 2) == ":\\";
  return (is_windows || (text.size() > 2 && text[0] == '/' && is_word_character(text[1]) &&
                         contains(text.substr(1), "/"))) &&
         !contains(text, "\n");
}

}  // namespace

Parts credentials_in(std::string_view text, std::string_view key) {
  constexpr std::size_t shortest_password = 4;
  constexpr std::size_t shortest_token = 20;
  if (text.size() < shortest_password) return {};
  const bool is_placeholder =
      text.starts_with('<') || text.starts_with('$') || is_one_of(text, {"None", "null", "True", "False"});
  if (!is_placeholder &&
      (names_credential(key) || (is_one_of(key, {"token", "--token"}) && looks_random(text))))
    return {text};
  Parts found;
  add_url_passwords(text, found);
  if (text.size() < shortest_token) return found;
  for (const TokenForm& form : token_forms) {
    for_each_start(text, form.prefix, [&](std::size_t at) {
      const std::size_t length = run_at(text, at + form.prefix.size(), form.belongs).size();
      if (length >= form.least_length) found.push_back(text.substr(at, form.prefix.size() + length));
      return length;
    });
  }
  if (const std::size_t start = text.find("PRIVATE KEY-----"); start != text.npos)
    found.push_back(text.substr(start + 16, text.find("-----END", start) - start - 16));
  add_assignments(text, found);
  std::erase(found, "");
  return found;
}

Parts home_paths_in(std::string_view text) {
  Parts found;
  for (const std::string_view home : {"/home/", "/Users/", "/root/", "C:\\Users\\", "C:\\\\Users\\\\"}) {
    for_each_start(text, home, [&](std::size_t at) {
      std::string_view path = run_at(text, at, is_path_character);
      // Inside JSON, a backslash may belong to the closing quote.
      while (path.ends_with('\\')) path.remove_suffix(1);
      if (path.size() > home.size()) found.push_back(path);
      return path.size();
    });
  }
  return found;
}

Parts personal_parts_of(std::string_view text, std::string_view key) {
  const bool names_person = is_one_of(lower_case(last_part(key, "./")),
                                      {"user", "username", "user_name", "hostname", "email", "wandb_entity"});
  if (!text.empty() && (names_person || is_absolute_path(text))) return {text};
  Parts found = home_paths_in(text);
  for (const std::string_view opening : {"\"/", "'/"}) {
    for_each_start(text, opening, [&](std::size_t at) {
      const std::string_view path = run_at(text, at + 1, is_path_character);
      if (text.substr(at + 1 + path.size()).starts_with(opening[0]) && is_absolute_path(path))
        found.push_back(path);
      return path.size();
    });
  }
  return found;
}

}  // namespace ckpt
