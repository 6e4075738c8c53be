#include "targets.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

namespace ckpt::fuzz {
namespace {

namespace fs = std::filesystem;

struct TemporaryFolder {
  fs::path path;

  TemporaryFolder() {
    std::string pattern = fs::temp_directory_path() / "ckpt-fuzz-XXXXXX";
    expect(::mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
    path = pattern;
  }

  ~TemporaryFolder() { fs::remove_all(path); }
};

}  // namespace

Target target_named(std::string_view name) {
  std::string names;
  for (const auto& targets : {checkpoint_targets(), pack_targets(), remote_targets(), training_targets()}) {
    for (const Target& target : targets) {
      if (target.name == name) return target;
      names += fmt::format(" {}", target.name);
    }
  }
  fmt::print(stderr, "'{}' is no target; choose from{}\n", name, names);
  std::exit(2);
}

void run(const Target& target, std::string_view input) {
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch_folder())) fs::remove_all(entry);
  attempt([&] { target.run(input); });
}

void expect(bool holds, std::string_view claim, std::source_location where) {
  if (holds) return;
  fmt::print(stderr, "{}:{}: it is not so that {}\n", where.file_name(), where.line(), claim);
  std::abort();
}

const fs::path& scratch_folder() {
  static const TemporaryFolder folder;
  return folder.path;
}

fs::path put(const fs::path& name, std::string_view bytes) {
  fs::path path = scratch_folder() / name;
  std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  return path;
}

}  // namespace ckpt::fuzz
