#pragma once

#include "encodings/encoding.h"

namespace ckpt::encodings {

extern const Encoding bitsandbytes_4bit;
extern const Encoding bitsandbytes_8bit;
extern const Encoding gptq;
extern const Encoding awq;
extern const Encoding unknown_qweight;
extern const Encoding compressed_tensors;
extern const Encoding mxfp4;
extern const Encoding mlx;
extern const Encoding scaled;

}  // namespace ckpt::encodings
