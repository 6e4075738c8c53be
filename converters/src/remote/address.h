#pragma once

#include <string>
#include <string_view>

namespace ckpt::remote {

/// The parts of an `http` or `https` URL, as libcurl reads them.
struct Address {
  /// Throws if it is no such URL.
  explicit Address(const std::string& url);

  /// `scheme://host:port`. Two addresses are of one server exactly if this is equal.
  std::string origin;
  std::string host;
  /// Still percent-encoded.
  std::string path;
  /// With its `?`, or empty.
  std::string query;
  std::string user;
  std::string password;
};

/// Leaves only letters, digits, `-._~` and the characters of `kept` as they are.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

}  // namespace ckpt::remote
