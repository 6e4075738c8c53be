// Lets the interop tests compare the casts of every instruction set with PyTorch's.
// usage: cast_probe IN OUT
// IN holds a dict of tensors. OUT gets {instruction set: {name: {dtype: the tensor cast to it}}}.

#include <hwy/targets.h>

#include "ckpt/checkpoint.h"
#include "model/storages.h"

int main(int argc, char** argv) {
  using namespace ckpt;
  if (argc != 3) return 2;
  const Checkpoint input = read_torch(argv[1]);
  Dict by_target;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Dict by_name;
    for (const auto& [name, value] : input.root.fields()->entries) {
      Dict by_dtype;
      for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
        const Tensor lazy = cast(*value.tensor(), dtype);
        by_dtype.set(name_of(dtype),
                     make_tensor(dtype, lazy.shape, make_storage(read_all(*values_of(lazy)))));
      }
      by_name.entries.emplace_back(name, std::move(by_dtype));
    }
    by_target.set(hwy::TargetName(target), std::move(by_name));
  }
  write_torch(std::move(by_target), argv[2]);
}
