// fuzz_replay TARGET FOLDER...: runs a target on kept inputs, with any compiler.
#include <fmt/format.h>

#include "io/input_file.h"
#include "model/storages.h"
#include "targets.h"

int main(int argc, char** argv) {
  const ckpt::fuzz::Target target = ckpt::fuzz::target_named(argc > 1 ? argv[1] : "");
  int inputs = 0;
  for (int folder = 2; folder < argc; ++folder) {
    for (const auto& entry : std::filesystem::directory_iterator(argv[folder])) {
      fmt::print(stderr, "{}\n", entry.path().string());
      ckpt::fuzz::run(target, ckpt::read_all(ckpt::InputFile(entry)));
      ++inputs;
    }
  }
  return inputs > 0 ? 0 : 1;
}
