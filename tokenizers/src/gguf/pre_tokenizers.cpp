#include "gguf/pre_tokenizers.h"

#include <array>

namespace ckpt::gguf {
namespace {

constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace

std::span<const PreTokenizer> pre_tokenizers() {
  static constexpr auto all = std::to_array<PreTokenizer>({
      {.name = "gpt-2"},
      {.name = "smollm", .splits_digits = true},
      {.name = "starcoder", .splits_digits = true},
      {.name = "llama-bpe", .pattern = llama3_pattern, .ignores_merges = true},
      {.name = "llama3", .pattern = llama3_pattern, .ignores_merges = true},
      {.name = "dbrx", .pattern = llama3_pattern},
      {.name = "smaug-bpe", .pattern = llama3_pattern},
      {.name = "qwen2", .pattern = qwen2_pattern, .composes = true},
      {.name = "deepseek-r1-qwen", .pattern = qwen2_pattern, .composes = true},
      {.name = "tekken", .pattern = tekken_pattern, .ignores_merges = true},
      {.name = "gpt-4o", .pattern = gpt4o_pattern},
  });
  return all;
}

}  // namespace ckpt::gguf
