#pragma once

// Each result of the libraries, as text and as JSON.

#include "ckpt/config.h"
#include "ckpt/fit.h"
#include "ckpt/quantize.h"
#include "converters/verify.h"
#include "invocation.h"

namespace ckpt::cli {

/// What a writing command reports.
struct Written {
  SaveReport report;
  /// Only `recover` has this.
  std::optional<std::vector<std::string>> lost;
  /// Only `fit` has this. Its `rewrite` has gone into the report.
  std::optional<Fitting> fitting;
  /// Only `quantize` has this, and likewise.
  std::optional<Quantization> quantization;
};

/// What `verify` reports of one path.
struct Verified {
  std::filesystem::path path;
  Verification verification;
  /// Why it could not be opened, which does not stop the others from being checked.
  std::optional<Error> error;
};

void print_text(const Configuration& configuration, const Invocation& invocation);
void print_text(const Difference& difference, const Invocation& invocation);
void print_text(const std::vector<Verified>& results, const Invocation& invocation);
void print_text(const Written& written, const Invocation& invocation);

void print_json(const Configuration& configuration, const Invocation& invocation);
void print_json(const Difference& difference, const Invocation& invocation);
void print_json(const std::vector<Verified>& results, const Invocation& invocation);
void print_json(const Written& written, const Invocation& invocation);

inline bool lists_tensors(const InspectOptions& options) {
  return options.tensors || options.hashes || options.statistics;
}

inline double share_of(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace ckpt::cli
