#pragma once

// The two halves of the translation models. Their options must outlive them.

#include <memory>

#include "models/model.h"
#include "models/transformer/stack.h"

namespace ckpt::train {

class TransformerEncoder {
 public:
  /// It uses the table of `shared`, if that is not null.
  TransformerEncoder(const Scope& scope, const EncoderDecoderOptions& options, const ModelContext& context,
                     std::int64_t symbols, const Embedding* shared = nullptr);

  Memory operator()(const TokenMatrix& source, Mode mode) const;

  const Embedding& embedding() const { return embedding_; }
  const TransformerStack& stack() const { return stack_; }

 private:
  // In fairseq's order, which numbers the optimizer's state.
  Embedding embedding_;
  TransformerStack stack_;
};

class TransformerDecoder {
 public:
  /// It uses the table of `shared`, if that is not null.
  TransformerDecoder(const Scope& scope, const EncoderDecoderOptions& options, const ModelContext& context,
                     std::int64_t symbols, const Embedding* shared = nullptr);

  /// The features of the tokens of `input` that have a target.
  at::Tensor operator()(PackedTokens input, const Memory& memory, Mode mode) const;
  std::unique_ptr<Decoder> start_decoding(const Memory& memory) const;

  const Embedding& embedding() const { return embedding_; }
  const OutputLayer& output() const { return output_; }
  const TransformerStack& stack() const { return stack_; }

 private:
  /// Marian reads the row of padding first, where others read </s>.
  bool starts_from_padding_;
  // In fairseq's order, which numbers the optimizer's state.
  Embedding embedding_;
  TransformerStack stack_;
  std::unique_ptr<Linear> narrowing_;
  SoftmaxOutput output_;
};

/// Throws unless the tables that the options share can be shared.
void check_sharing(const EncoderDecoderOptions& options, const Dictionary& source, const Dictionary& target);

/// Model::working_bytes of these two.
std::int64_t translation_bytes(const TransformerEncoder& encoder, const TransformerDecoder& decoder,
                               const BatchShape& shape, std::int64_t element_bytes);

/// One encoder and one decoder.
class EncoderDecoder : public Model {
 public:
  EncoderDecoder(EncoderDecoderOptions options, const ModelContext& context);

  at::Tensor features(const Batch& batch, Mode mode) const override;
  const OutputLayer& output() const override { return decoder_.output(); }
  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override;
  void upgrade(StoredWeights& weights) const override;
  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override;

 protected:
  EncoderDecoderOptions options_;
  TransformerEncoder encoder_;
  TransformerDecoder decoder_;
};

}  // namespace ckpt::train
