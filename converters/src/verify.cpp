#include "converters/verify.h"

#include <fmt/format.h>

#include "analysis/secret_text.h"
#include "analysis/secrets.h"
#include "analysis/triage.h"
#include "ckpt/text.h"
#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "converters/formats.h"
#include "layout/folder_inventory.h"
#include "pack/pack_format.h"
#include "settings/config_check.h"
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
    const InputFilePtr file = unwrapped_candidate_at(path).file;
    if (!file) return std::nullopt;
    TorchContents contents = read_torch_contents(file, {});
    if (contents.truncated) return std::move(contents.checkpoint);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the fault above is all that can be said
  }
  return std::nullopt;
}

void check_values(const Checkpoint& checkpoint, const Inventory& inventory, const Damaged& damaged,
                  Verification& result, Progress& progress) {
  const auto is_whole = [&](const NamedTensor& named) {
    return !damaged.contains(named.tensor().storage.get());
  };
  Triage found = triage(checkpoint, inventory, is_whole, progress);
  for (const auto& [code, noun, list] :
       {std::tuple("nan", "NaN", &found.nans), std::tuple("inf", "infinite value", &found.infinities),
        std::tuple("magnitude", "far-out value", &found.outliers)}) {
    if (list->empty()) continue;
    Fault fault{.code = code, .tensors = std::move(*list)};
    std::uint64_t count = 0;
    for (const BadValues& values : fault.tensors) {
      count += values.count;
      if (fault.paths.empty() || fault.paths.back() != values.path) fault.paths.push_back(values.path);
    }
    fault.message = fmt::format("{} in {}", format_count(count, noun), list_some(fault.paths));
    result.faults.push_back(std::move(fault));
  }
}

/// Copies of the model and earlier saves are checked by themselves.
bool stands_apart(const FolderFile& file) {
  return file.checkpoint && !file.is_main && file.role != FileRole::weights &&
         file.role != FileRole::optimizer;
}

Damaged damaged_in_any_file(const Checkpoint& checkpoint, Progress& progress) {
  Damaged damaged = damaged_storages(checkpoint.root, progress);
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.checkpoint && !file.is_main) damaged.merge(damaged_storages(file.checkpoint->root, progress));
  }
  return damaged;
}

/// A folder's weights and optimizer are taken together, since an optimizer's state goes by the names of the
/// weights.
void check_tensors(const Checkpoint& checkpoint, const Inventory& inventory, Verification& result,
                   Progress& progress) {
  // Reading the values checks their checksums on the way, so a sound file is read once.
  bool values_are_checked = result.faults.empty();
  try {
    if (values_are_checked) check_values(checkpoint, inventory, {}, result, progress);
  } catch (const ChecksumMismatch&) {
    values_are_checked = false;
  }
  const Damaged damaged = damaged_in_any_file(checkpoint, progress);

  Fault mismatch{"checksum"};
  Fault meta{"meta"};
  bool share_a_checksum = false;
  for (const NamedTensor& named : inventory.tensors) {
    const Storage& storage = *named.tensor().storage;
    ++result.tensors;
    result.checksummed += storage.declared_checksum() ? 1 : 0;
    if (named.is_model && named.form == Form::meta) meta.paths.push_back(named.path);
    if (!damaged.contains(&storage)) continue;
    share_a_checksum |= !storage.declared_checksum();
    const bool is_cut_off = storage.stored_size() == 0 && !result.faults.empty();
    (is_cut_off ? result.faults.front() : mismatch).paths.push_back(named.path);
  }
  mismatch.message = (share_a_checksum ? "the checksum of the bytes that hold these fails: "
                                       : "these have changed since they were written: ") +
                     list_some(mismatch.paths);
  if (!mismatch.paths.empty()) result.faults.push_back(std::move(mismatch));
  meta.message = "these weights are on the meta device, and have no values: " + list_some(meta.paths);
  if (!meta.paths.empty()) result.faults.push_back(std::move(meta));
  if (!values_are_checked) check_values(checkpoint, inventory, damaged, result, progress);
}

/// A loader makes up the scales that it does not find.
void check_encodings(const Checkpoint& checkpoint, const Inventory& inventory, Verification& result) {
  if (!checkpoint.source.metadata["config"]["quantization_config"].dict()) return;
  Fault fault{.code = "config", .field = "quantization_config"};
  for (const NamedTensor& named : inventory.tensors) {
    try {
      if (named.form == Form::codes && named.logical && named.logical->decode) named.logical->decode();
    } catch (const AbsentPart& error) {
      if (fault.paths.empty())
        fault.message = fmt::format("{} is quantized, but {}", named.name, error.cause());
      fault.paths.push_back(named.path);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what ckpt cannot decode may well be sound
    }
  }
  if (!fault.paths.empty()) result.faults.push_back(std::move(fault));
}

/// `file` is empty for the main weights.
void check_settings(const Checkpoint& checkpoint, const Inventory& inventory, const std::string& file,
                    Verification& result) {
  for (ConfigMismatch& mismatch : check_config(checkpoint, inventory)) {
    for (std::string& path : mismatch.paths) path.insert(0, file.empty() ? "" : file + '/');
    result.faults.push_back({.code = "config",
                             .paths = std::move(mismatch.paths),
                             .message = (file.empty() ? "" : file + ": ") + mismatch.message,
                             .field = std::move(mismatch.field)});
  }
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

void check_apart(const FolderFile& file, Verification& result, Progress& progress) {
  Verification part;
  blaming(file.checkpoint->source.path,
          [&] { check_tensors(*file.checkpoint, take_inventory(*file.checkpoint), part, progress); });
  result.tensors += part.tensors;
  result.checksummed += part.checksummed;
  for (Fault& fault : part.faults) {
    for (std::string& path : fault.paths) path.insert(0, file.name + '/');
    for (BadValues& values : fault.tensors) values.path.insert(0, file.name + '/');
    fault.message.insert(0, file.name + ": ");
    result.faults.push_back(std::move(fault));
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
  if (stands_apart(file)) check_apart(file, result, progress);
  // Beside the main weights, another file is an adapter or a head, which config.json does not describe.
  if (file.checkpoint && file.role == FileRole::weights && contains(file.name, "/") &&
      !contains(file.name, "adapter_"))
    check_settings(*file.checkpoint, take_inventory(*file.checkpoint), file.name, result);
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
  if (!verify_pack(path, result, progress)) return result;
  const std::optional<Checkpoint> checkpoint = open_what_is_there(path, result);
  if (!checkpoint) return result;
  result.format = checkpoint->source.format;
  result.warnings = checkpoint->source.warnings;
  for (const std::string& name : checkpoint->source.imports)
    result.imports.push_back({name, is_weights_only_import(name)});
  blaming(concealed(path), [&] {
    Checkpoint model = *checkpoint;
    std::erase_if(model.source.folder, stands_apart);
    const Inventory inventory = take_whole_inventory(model);
    check_tensors(model, inventory, result, progress);
    check_settings(model, inventory, "", result);
    check_encodings(model, inventory, result);
    for (const FolderFile& file : checkpoint->source.folder) check_other_file(file, result, progress);
    if (options.strict) check_strictly(*checkpoint, result);
  });
  if (is_packed(path)) result.checksummed = result.tensors;
  return result;
}

Verification verify(const std::filesystem::path& path, Progress& progress) {
  return verify(path, {}, progress);
}

}  // namespace ckpt
