#pragma once

#include <optional>

#include "onnx/external_data.h"
#include "onnx/protobuf.h"

namespace ckpt::onnx {

struct TensorProto {
  std::string name;
  /// Null if its type is text, or one that ckpt does not know.
  std::optional<TensorRecord> record;
};

TensorProto read_tensor(protobuf::Reader& reader, const protobuf::Field& message, ExternalData& external);

}  // namespace ckpt::onnx
