#include "remote/environment.h"

#include <cstdlib>

#include "io/input_file.h"
#include "support/strings.h"

namespace ckpt::remote {

std::string variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value && !trimmed(value).empty()) return trimmed(value);
  }
  return otherwise;
}

std::filesystem::path path_variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  const std::string path = variable(names, otherwise);
  return path.starts_with("~/") ? variable({"HOME"}) + path.substr(1) : path;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  return is_one_of(lower_case(variable(names)), {"1", "on", "yes", "true"});
}

std::string text_of_file(const std::filesystem::path& path) {
  constexpr std::size_t longest = 16 << 20;
  std::error_code ignored;
  return is_regular_file(path, ignored) ? trimmed(InputFile(path).head(longest)) : "";
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return std::string(text.substr(std::min(text.size(), text.find_first_not_of(blanks))));
}

}  // namespace ckpt::remote
