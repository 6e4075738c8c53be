#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>

namespace ckpt {

/// What the user can do about an error, as a clause: "give another path".
struct Hint {
  Hint() = default;
  explicit Hint(std::string advice) : text(std::move(advice)) {}

  std::string text;
};

/// Every failure that the libraries report. what() reads "FILE: CAUSE; HINT", less the parts that it lacks.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, Hint hint = {})
      : Error(std::filesystem::path(), cause, std::move(hint)) {}
  Error(const std::filesystem::path& file, const std::string& cause, Hint hint = {})
      : std::runtime_error((file.empty() ? "" : file.string() + ": ") + cause +
                           (hint.text.empty() ? "" : "; " + hint.text)),
        file_(file.string()),
        cause_(cause),
        hint_(std::move(hint.text)) {}

  bool names_file() const { return !file_.empty(); }
  const std::string& file() const { return file_; }
  const std::string& cause() const { return cause_; }
  const std::string& hint() const { return hint_; }

 private:
  std::string file_;
  std::string cause_;
  std::string hint_;
};

/// The file ends before its contents do.
class Truncated : public Error {
 public:
  using Error::Error;
};

/// Stored bytes do not match their checksum.
class ChecksumMismatch : public Error {
 public:
  using Error::Error;
};

/// Progress::cancel() stopped the work.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled") {}
};

/// Runs `work`, and makes any Error from it that names no file name this one.
template <typename Work>
decltype(auto) blaming(const std::filesystem::path& file, Work&& work) {
  try {
    return work();
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    if (error.names_file() || file.empty()) throw;
    if (dynamic_cast<const Truncated*>(&error)) throw Truncated(file, error.cause(), Hint{error.hint()});
    if (dynamic_cast<const ChecksumMismatch*>(&error))
      throw ChecksumMismatch(file, error.cause(), Hint{error.hint()});
    throw Error(file, error.cause(), Hint{error.hint()});
  }
}

}  // namespace ckpt
