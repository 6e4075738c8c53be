#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace ckpt {

/// Every failure that the libraries report. The message names the cause and, where known, the file.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause) : std::runtime_error(cause) {}
  Error(const std::filesystem::path& file, const std::string& cause)
      : std::runtime_error(file.string() + ": " + cause), names_file_(true) {}

  bool names_file() const { return names_file_; }

 private:
  bool names_file_ = false;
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
    if (dynamic_cast<const Truncated*>(&error)) throw Truncated(file, error.what());
    throw Error(file, error.what());
  }
}

}  // namespace ckpt
