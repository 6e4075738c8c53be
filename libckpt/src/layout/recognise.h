#pragma once

// The signs by which the parts of a checkpoint are told apart.

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "ckpt/value.h"

namespace ckpt {

/// Visits the fields or items that `Value::operator[]` can find again.
void for_each_member(const Value& parent, const std::function<void(const std::string&, const Value&)>& visit);

/// A tensor, or the call that builds a sparse one or an instance of a subclass.
bool is_tensor(const Value& value);
bool holds_tensors(const Value& value);
bool holds_only_tensors(const Value& value);
/// The same, where one of them has more than one floating value.
bool holds_only_arrays(const Value& value);
/// A pickled `nn.Module`, or a TorchScript one.
bool is_module(const Value& value);
/// A mapping with tensors under names such as `fc.weight`, or one that `state_dict()` has marked.
bool is_state_dict(const Value& value);
/// An optimizer's state dict or the pickled optimizer itself, whatever it is called.
bool is_optimizer_state(const Value& value);

// A word in a key is a reason to look closer or to leave something alone, and never one to drop it.
bool has_word(std::string_view key, std::initializer_list<std::string_view> words);
bool names_optimizer(std::string_view key);
bool names_ema(std::string_view key);
/// Random states, schedulers, losses and the like.
bool names_bookkeeping(std::string_view key);

/// True of the fp32 weights that an optimizer keeps for a 16-bit model.
bool is_master_copy(std::string_view path);

/// A name without the prefixes that DataParallel, torch.compile, FSDP and PEFT add, however they are stacked.
std::string without_wrappers(std::string_view name);

/// fairseq's one-element buffers of uninitialised memory. Their values mean nothing.
inline bool is_placeholder(std::string_view name) { return name.ends_with("_float_tensor"); }

/// True of what a state dict holds for its loader rather than for the model.
inline bool is_bookkeeping(std::string_view name) {
  return is_placeholder(name) || name == "version" || name.ends_with(".version");
}

}  // namespace ckpt
