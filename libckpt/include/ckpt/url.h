#pragma once

// An input may be a URL, held in a path as it was typed. Passwords and signed queries are secrets, so a
// program swaps each URL for its concealed form as early as it can, and then cannot show them.

#include <filesystem>
#include <string>
#include <string_view>

namespace ckpt {

/// True of `https://`, `http://`, `hf://` and `s3://`.
bool is_url(const std::filesystem::path& path);

/// A URL with `...` for its user, password and query, by which this process can still open it. Two URLs never
/// get one name. Any other path is returned as it is.
std::filesystem::path concealed(const std::filesystem::path& path);
/// The URL that a concealed one stands for. It is for requests, and never for messages.
std::string revealed(const std::filesystem::path& url);

/// Throws if `path` is a URL. `limitation` is a clause, such as "`clean` works only on a local folder".
void refuse_url(const std::filesystem::path& path, std::string_view limitation, std::string_view hint);

}  // namespace ckpt
