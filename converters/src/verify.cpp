#include "converters/verify.h"

#include <fmt/format.h>

#include "analysis/ledger.h"
#include "analysis/secret_text.h"
#include "analysis/secrets.h"
#include "analysis/statistics.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "converters/formats.h"
#include "layout/parameters.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/strings.h"
#include "surgery/damage.h"
#include "torch/containers.h"
#include "torch/weights_only.h"

namespace ckpt {
namespace {

using Damaged = std::unordered_set<const Storage*>;

/// Null if the damage leaves nothing to look at.
std::optional<Checkpoint> open_what_is_there(const std::filesystem::path& path, Verification& result) {
  try {
    return open_checkpoint(path);
  } catch (const ChecksumMismatch& error) {
    result.faults.push_back({"checksum", {}, error.what()});
  } catch (const Truncated& error) {
    result.faults.push_back({"truncated", {}, error.what()});
  }
  try {
    TorchContents contents = read_torch_contents(open_file(path), {});
    if (contents.truncated) return std::move(contents.checkpoint);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the fault above is all that can be said
  }
  return std::nullopt;
}

void check_values(const Inventory& inventory, const Damaged& damaged, Verification& result,
                  Progress& progress) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  std::vector<const NamedTensor*> names;
  std::vector<Tensor> values;
  for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    const Tensor& tensor = named.tensor();
    if (ledger.names[name].first != name || named.form == Form::placeholder ||
        damaged.contains(tensor.storage.get()))
      continue;
    // bitsandbytes may keep its codes in floats, where any bits can occur.
    const bool is_packed = named.form == Form::codes && named.shape() != tensor.shape;
    if (is_packed || (!is_floating(tensor.dtype) && !is_complex(tensor.dtype))) continue;
    names.push_back(&named);
    values.push_back(as_real(stored_values(tensor)));
  }
  std::vector<const Tensor*> pointers;
  pointers.reserve(values.size());
  for (const Tensor& tensor : values) pointers.push_back(&tensor);
  const auto all = statistics_of(pointers, progress);

  for (const auto& [code, noun, counter] : {std::tuple("nan", "NaN", &Statistics::nans),
                                            std::tuple("inf", "infinite value", &Statistics::infinities)}) {
    Fault fault{code};
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (!all[index] || (*all[index]).*counter == 0) continue;
      if (counter == &Statistics::infinities && may_hold_infinity(*names[index], *all[index])) continue;
      count += (*all[index]).*counter;
      fault.paths.push_back(names[index]->path);
    }
    fault.message = fmt::format("{} in {}", format_count(count, noun), list_some(fault.paths));
    if (count > 0) result.faults.push_back(std::move(fault));
  }
}

void check_tensors(const Checkpoint& checkpoint, Verification& result, Progress& progress) {
  const Inventory inventory = take_inventory(checkpoint);
  // Reading the values checks their checksums on the way, so a sound file is read once.
  bool values_are_checked = result.faults.empty();
  try {
    if (values_are_checked) check_values(inventory, {}, result, progress);
  } catch (const ChecksumMismatch&) {
    values_are_checked = false;
  }
  const Damaged damaged = damaged_storages(checkpoint.root, progress);

  Fault mismatch{"checksum"};
  Fault meta{"meta"};
  for (const NamedTensor& named : inventory.tensors) {
    const Storage& storage = *named.tensor().storage;
    ++result.tensors;
    result.checksummed += storage.declared_checksum() ? 1 : 0;
    if (named.is_model && named.form == Form::meta) meta.paths.push_back(named.path);
    if (!damaged.contains(&storage)) continue;
    const bool is_cut_off = storage.stored_size() == 0 && !result.faults.empty();
    (is_cut_off ? result.faults.front() : mismatch).paths.push_back(named.path);
  }
  mismatch.message = "these have changed since they were written: " + list_some(mismatch.paths);
  if (!mismatch.paths.empty()) result.faults.push_back(std::move(mismatch));
  meta.message = "these weights are on the meta device, and have no values: " + list_some(meta.paths);
  if (!meta.paths.empty()) result.faults.push_back(std::move(meta));
  if (!values_are_checked) check_values(inventory, damaged, result, progress);
}

Fault fault_of(const FolderFile& file) {
  try {
    std::rethrow_exception(file.failure);
  } catch (const Truncated& error) {
    return {"truncated", {file.name}, error.what()};
  } catch (const ChecksumMismatch& error) {
    return {"checksum", {file.name}, error.what()};
  } catch (const Error& error) {
    return {"unreadable", {file.name}, error.what()};
  }
}

void check_other_file(const FolderFile& file, Verification& result, Progress& progress) {
  if (file.role == FileRole::link)
    result.warnings.push_back(
        coded("unread", file.name + " is a link out of the folder, or to no file, and was not read"));
  // Who fetches one format of the weights has only pointers to the others.
  if (file.failure && file.role != FileRole::superseded && file.role != FileRole::variant) {
    result.faults.push_back(fault_of(file));
    std::erase(result.warnings, coded("unread", "not read: " + result.faults.back().message));
  }
  if (!file.checkpoint || file.is_main) return;
  Verification part;
  blaming(file.checkpoint->source.path, [&] { check_tensors(*file.checkpoint, part, progress); });
  result.tensors += part.tensors;
  result.checksummed += part.checksummed;
  for (Fault& fault : part.faults) {
    for (std::string& path : fault.paths) path.insert(0, file.name + '/');
    fault.message.insert(0, file.name + ": ");
    result.faults.push_back(std::move(fault));
  }
}

void check_strictly(const Checkpoint& checkpoint, Verification& result) {
  for (const std::string& warning : std::exchange(result.warnings, {}))
    result.faults.push_back({"unread", {}, std::string(warning_sentence(warning))});
  std::vector<std::string> refused;
  for (const Import& import : result.imports) {
    if (!import.weights_only) refused.push_back(import.name);
  }
  if (!refused.empty())
    result.faults.push_back({"import", {}, "torch.load(weights_only=True) refuses " + list_some(refused)});
  if (const auto places = find_in_text(checkpoint, credentials_in).places; !places.empty())
    result.faults.push_back(
        {"credentials", places, "what looks like a token, a key or a password is in " + list_some(places)});
}

}  // namespace

Verification verify(const std::filesystem::path& path, const VerifyOptions& options, Progress& progress) {
  Verification result;
  const std::optional<Checkpoint> checkpoint = open_what_is_there(path, result);
  if (!checkpoint) return result;
  result.format = checkpoint->source.format;
  result.warnings = checkpoint->source.warnings;
  for (const std::string& name : checkpoint->source.imports)
    result.imports.push_back({name, is_weights_only_import(name)});
  blaming(path, [&] {
    check_tensors(*checkpoint, result, progress);
    for (const FolderFile& file : checkpoint->source.folder) check_other_file(file, result, progress);
    if (options.strict) check_strictly(*checkpoint, result);
  });
  return result;
}

Verification verify(const std::filesystem::path& path, Progress& progress) {
  return verify(path, {}, progress);
}

}  // namespace ckpt
