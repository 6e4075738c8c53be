#include "ckpt/url.h"

#include <map>
#include <mutex>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// By their concealed forms.
struct SecretUrls {
  std::mutex mutex;
  std::map<std::string, std::string> urls;
};

SecretUrls& secret_urls() {
  static SecretUrls all;
  return all;
}

/// Where the `@` after a user and a password is.
std::size_t end_of_login(std::string_view address) {
  const std::string_view authority = address.substr(0, address.find_first_of("/?#"));
  const bool has_port_or_none = authority.starts_with('[') || !contains(authority, ":") ||
                                parse_integer(last_part(authority, ":")).has_value();
  // What is no port is the start of a password with a slash in it.
  return (contains(authority, "@") || has_port_or_none ? authority : address).rfind('@');
}

std::string with_mask(const std::string& url, const std::string& mask) {
  const std::size_t start = url.find("://") + 3;
  std::string address = url.substr(start);
  if (const std::size_t login = end_of_login(address); login != address.npos) address.replace(0, login, mask);
  if (const std::size_t query = address.find_first_of("?#"); query != address.npos && url.starts_with("http"))
    address.replace(query, address.npos, '?' + mask);
  return url.substr(0, start) + address;
}

}  // namespace

bool is_url(const std::filesystem::path& path) {
  const std::string_view text = path.native();
  const std::size_t end = text.find("://");
  return end != text.npos && is_one_of(text.substr(0, end), {"https", "http", "hf", "s3"});
}

std::filesystem::path concealed(const std::filesystem::path& path) {
  const std::string& url = path.native();
  if (!is_url(path) || url.starts_with("hf:")) return path;
  auto& [mutex, urls] = secret_urls();
  const std::lock_guard lock(mutex);
  if (urls.contains(url)) return path;
  for (int count = 1;; ++count) {
    std::string name = with_mask(url, count == 1 ? "..." : "..." + std::to_string(count));
    if (name == url || urls.try_emplace(name, url).first->second == url) return name;
  }
}

std::string revealed(const std::filesystem::path& url) {
  auto& [mutex, urls] = secret_urls();
  const std::lock_guard lock(mutex);
  const auto found = urls.find(url.native());
  return found == urls.end() ? url.native() : found->second;
}

void refuse_url(const std::filesystem::path& path, std::string_view limitation, std::string_view hint) {
  if (is_url(path))
    throw Error(concealed(path), "it is a URL, and " + std::string(limitation), Hint{std::string(hint)});
}

}  // namespace ckpt
