#include "remote/address.h"

#include <fmt/format.h>

#include <charconv>
#include <memory>

#include "ckpt/error.h"
#include "remote/libcurl.h"
#include "support/strings.h"

namespace ckpt::remote {

Address::Address(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which, unsigned flags = 0) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return std::string(text ? text : "");
  };
  const bool is_valid =
      curl_url_set(parsed.get(), CURLUPART_URL, replace_all(url, " ", "%20").c_str(), 0) == CURLUE_OK;
  if (!is_valid || !is_one_of(part(CURLUPART_SCHEME), {"http", "https"}))
    throw Error("it leads to no valid http or https address", Hint{"check its spelling"});
  host = lower_case(part(CURLUPART_HOST));
  const std::string port = part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  origin = part(CURLUPART_SCHEME) + "://" + host + (port.empty() ? "" : ':' + port);
  path = part(CURLUPART_PATH);
  query = part(CURLUPART_QUERY);
  if (!query.empty()) query.insert(0, "?");
  user = percent_decoded(part(CURLUPART_USER));
  password = percent_decoded(part(CURLUPART_PASSWORD));
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view unreserved =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
  std::string encoded;
  for (const char letter : text) {
    const bool stays = unreserved.find(letter) != unreserved.npos || kept.find(letter) != kept.npos;
    encoded += stays ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char code = 0;
    const bool is_escape = text.size() >= 3 && text[0] == '%' &&
                           std::from_chars(text.data() + 1, text.data() + 3, code, 16).ptr == text.data() + 3;
    decoded += is_escape ? static_cast<char>(code) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

}  // namespace ckpt::remote
