#pragma once

#include <c10/util/Exception.h>

#include <filesystem>

#include "ckpt/error.h"
#include "host/host_scope.h"
#include "options/options.h"
#include "train/settings.h"

namespace ckpt::train {

/// Runs `work`, and makes what other libraries throw a ckpt::Error.
template <typename Work>
decltype(auto) as_errors(Work&& work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(error.path1(), error.code().message());
  } catch (const c10::Error& error) {
    throw Error(error.msg());  // what() would add a stack trace
  }
}

/// Runs one call into the library.
template <typename Work>
decltype(auto) serve(Host& host, Work&& work) {
  const HostScope call(host);
  return as_errors(work);
}

/// Something that declares its options when it is made, with the options that it has read.
template <typename Product>
class Configured {
 public:
  explicit Configured(const Settings& settings) {
    Options catalogue = Options::catalogue();
    const Product declaring(catalogue);
    options_ = Options(CommandLine(settings, catalogue.declarations()));
    product_.emplace(options_);
    options_.finish(catalogue);
  }
  Configured(const Configured&) = delete;
  Configured& operator=(const Configured&) = delete;

  Product* operator->() { return &*product_; }
  const Product* operator->() const { return &*product_; }

 private:
  Options options_;
  std::optional<Product> product_;
};

}  // namespace ckpt::train
