#pragma once
// The weights that a family has at given sizes, and the check that a file has just those.

#include <map>
#include <string>

#include "ckpt/checkpoint.h"
#include "gguf/families.h"

namespace ckpt::gguf {

inline constexpr std::string_view embedding_name = "token_embd.weight";
inline constexpr std::string_view output_name = "output.weight";

/// Tensors by name.
using Records = std::map<std::string, Value, std::less<>>;

/// The metadata's keys that start with the architecture's name, without it.
class Keys {
 public:
  Keys(Value metadata, const Family& family)
      : metadata_(std::move(metadata)), prefix_(std::string(family.architecture) + '.') {}

  std::string full_name(std::string_view key) const { return prefix_ + std::string(key); }
  Value operator[](std::string_view key) const { return metadata_[full_name(key)]; }
  void set(std::string_view key, Value value) const {
    metadata_.dict()->set(full_name(key), std::move(value));
  }
  std::vector<std::string> names() const;

 private:
  Value metadata_;
  std::string prefix_;
};

/// Both throw, calling the value `name`, unless it is above zero.
std::int64_t positive_size(const Value& value, std::string_view name);
double positive_real(const Value& value, std::string_view name);

struct Dimensions {
  std::int64_t layers = 0;
  std::int64_t positions = 0;
  std::int64_t hidden = 0;
  std::int64_t feed_forward = 0;
  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head = 0;

  // No key under the architecture says these.
  std::int64_t vocabulary = 0;
  std::int64_t token_types = 0;
  bool has_attention_bias = false;
  bool has_mlp_bias = false;
  /// It has an output matrix that is not the embedding.
  bool has_output = false;

  static Dimensions of(const Keys& keys);
};

struct Weight {
  std::string gguf;
  /// Without the family's prefix.
  std::string transformers;
  /// In GGUF.
  Shape shape;
  std::string_view module;
  std::int64_t layer = 0;
  Change change = Change::none;
  /// The tensor, as the side that was read has it.
  Value value;
};

enum class Side : std::uint8_t { gguf, transformers };

/// Gives each weight of the model its tensor. Throws if one is absent, misshapen or left over.
std::vector<Weight> find_weights(const Family& family, const Dimensions& dimensions, Records records,
                                 Side side);

/// The same weight as the other side has it.
Tensor changed(const Tensor& tensor, const Weight& weight, const Dimensions& dimensions, Side target);

/// A GGUF checkpoint of a known family.
struct Model {
  const Family& family;
  Keys keys;
  Dimensions dimensions;
  std::vector<Weight> weights;
  /// The factors by which the rotary frequencies are divided, if it has any.
  Records rope_factors;

  /// Throws for another architecture, or if the tensors are not the family's.
  static Model of(const Checkpoint& checkpoint);
};

/// What transformers calls the weight in a model of the family's class.
std::string name_in_transformers(const Family& family, const Weight& weight);

/// The shape of the values, even if they are encoded.
inline const Shape& shape_of(const TensorRecord& record) {
  return record.encoding.empty() ? record.tensor.shape : record.encoded_shape;
}

/// True of what llama.cpp adds or multiplies by element, which it does only in float32.
inline bool needs_float32(std::string_view name, const Shape& shape) {
  return shape.size() < 2 || name == "position_embd.weight" || name == "token_types.weight";
}

/// `general.file_type` for a model whose matrices are of this dtype.
inline int file_type_of(DType dtype) {
  return dtype == DType::float16 ? 1 : dtype == DType::bfloat16 ? 32 : 0;
}

}  // namespace ckpt::gguf
