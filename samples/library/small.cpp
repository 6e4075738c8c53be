#include <converters/formats.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const ckpt::Checkpoint checkpoint = ckpt::open_checkpoint(argv[1]);
  const ckpt::SaveReport report = ckpt::save(ckpt::rewrite(checkpoint, ckpt::shrink_options()), argv[2]);
  std::cout << report.input_bytes << " -> " << report.output_bytes << " bytes\n";
}
