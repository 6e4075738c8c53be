#pragma once

#include <filesystem>
#include <source_location>
#include <string_view>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt::fuzz {

/// A parser under test. It may throw Error. Any other exception is a finding, as are a crash and a hang.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
};

std::vector<Target> checkpoint_targets();
std::vector<Target> pack_targets();
std::vector<Target> remote_targets();
std::vector<Target> training_targets();

/// Ends the process if there is no such target.
Target target_named(std::string_view name);
void run(const Target& target, std::string_view input);

/// Aborts unless `holds`.
void expect(bool holds, std::string_view claim, std::source_location where = std::source_location::current());

/// An empty folder of this process's own. It is emptied again for each input.
const std::filesystem::path& scratch_folder();
std::filesystem::path put(const std::filesystem::path& name, std::string_view bytes);

/// Does to a checkpoint what the commands do, and checks what must hold for any that opens.
void exercise(const Checkpoint& checkpoint);

/// Runs work that may well refuse its input.
template <typename Work>
void attempt(Work work) {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
}

}  // namespace ckpt::fuzz
