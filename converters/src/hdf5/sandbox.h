#pragma once

#include <unistd.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "ckpt/tensor.h"

namespace ckpt::hdf5 {

/// Answers requests inside a Sandbox.
class Service {
 public:
  virtual ~Service() = default;
  virtual std::string answer(std::string_view request) = 0;
};

/// Runs a service in a forked process. libhdf5 crashes, loops or eats all memory on some damaged files, and
/// here each of those becomes an Error.
class Sandbox {
 public:
  /// `start` runs in the child, and gets `file`. If that is distant, the child reads it through the parent.
  Sandbox(StoragePtr file, const std::function<std::unique_ptr<Service>(StoragePtr)>& start);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  /// Any thread may call it. What the service throws is thrown again here.
  std::string ask(std::string_view request);

  /// For the service to call as it gets on: a child that computes for long without doing so is ended.
  static void report_progress();

 private:
  StoragePtr file_;
  pid_t parent_ = ::getpid();
  pid_t child_ = -1;
  int socket_ = -1;
  std::mutex mutex_;
};

}  // namespace ckpt::hdf5
