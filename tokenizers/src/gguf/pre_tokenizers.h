#pragma once

#include <span>
#include <string_view>

namespace ckpt::gguf {

/// How byte-level BPE splits text before it merges. llama.cpp has these built in, and a file names one.
struct PreTokenizer {
  /// `tokenizer.ggml.pre`
  std::string_view name;
  /// Empty for GPT-2's own.
  std::string_view pattern;
  /// Each digit is split off first.
  bool splits_digits = false;
  /// A word that is a token is taken whole.
  bool ignores_merges = false;
  /// Its models' tokenizers normalize to NFC, which llama.cpp leaves to the caller.
  bool composes = false;
};

/// Of those that split alike, the first is the one to write.
std::span<const PreTokenizer> pre_tokenizers();

}  // namespace ckpt::gguf
