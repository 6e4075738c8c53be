#include <algorithm>
#include <set>

#include "ckpt/warning.h"
#include "container/json_values.h"
#include "container/parts.h"
#include "flax/flax_file.h"
#include "folder/file_roles.h"
#include "folder/folder.h"
#include "folder/walk.h"
#include "io/distant.h"
#include "layout/layout.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "onnx/onnx_file.h"
#include "pickles/pickle_file.h"
#include "rewrite/folder_files.h"
#include "safetensors/safetensors.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// With its final slash. Empty at the top.
std::string subfolder_of(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

bool is_passed_over(const FolderFile& file) {
  return file.role == FileRole::hidden || file.role == FileRole::log || !file.contents;
}

/// Another runtime's copy of the model may take a request for each tensor to open, and no output uses those.
bool is_distant_copy(const FolderFile& file) {
  return (file.role == FileRole::superseded || file.role == FileRole::variant) &&
         !is_one_of(last_part(file.name, "."), {"safetensors", "bin", "json"}) && is_distant(*file.contents);
}

/// Beside a model, such a file is an export of it or somebody's data, and no part of it.
bool is_read_only_alone(const Candidate& file) {
  return !is_safetensors(file) && (is_pickle(file) || is_flax(file) || is_onnx(file));
}

/// The model of a folder that has none in another format. Empty unless one file is plainly it.
std::string lone_model_in(const InputFolder& folder) {
  for (const char* name : {"flax_model.msgpack", "diffusion_flax_model.msgpack", "model_state.pdparams",
                           "model.onnx", "onnx/model.onnx"}) {
    if (folder.kind_of(name) == InputFolder::Kind::file) return name;
  }
  std::vector<std::string> names = folder.list();
  if (folder.kind_of("onnx") == InputFolder::Kind::folder) {
    for (const std::string& name : folder.subfolder("onnx")->list()) names.push_back("onnx/" + name);
  }
  std::erase_if(names, [&](const std::string& name) {
    return !is_one_of(std::filesystem::path(name).extension().string(), {".onnx", ".msgpack", ".pdparams"}) ||
           folder.kind_of(name) != InputFolder::Kind::file;
  });
  return names.size() == 1 ? names.front() : "";
}

class FolderReader {
 public:
  FolderReader(const Candidate& candidate, const ReadOptions& options)
      : candidate_(candidate), options_(options), files_(walk(*candidate.folder)) {}

  Checkpoint run() && {
    std::set<std::string> subfolders;
    for (FolderFile& file : files_) {
      file.role = role_by_name(file.name);
      if (file.role == FileRole::other) subfolders.insert(subfolder_of(file.name));
      if (file.role == FileRole::settings || (file.name.ends_with(".index.json") && !is_passed_over(file)))
        read_settings(file);
    }
    for (const std::string& subfolder : subfolders) choose_weights(subfolder);
    const bool has_model = std::ranges::count(files_, FileRole::weights, &FolderFile::role) > 0;
    for (FolderFile& file : files_) {
      const bool is_export =
          has_model && names_variant(file.name) &&
          (file.role == FileRole::other || file.role == FileRole::settings || file.role == FileRole::weights);
      if (is_export && !file.is_main) file.role = FileRole::variant;
    }
    for (FolderFile& file : files_) claim_shards(file);
    for (FolderFile& file : files_) {
      if (file.index.empty()) read_tensors(file);
    }
    for (FolderFile& file : files_) {
      if (!file.index.empty()) file.role = find(file.index)->role;
    }
    if (!holds_model()) read_lone_model();
    return std::move(*this).assemble();
  }

 private:
  FolderFile* find(const std::string& name) {
    const auto found = std::ranges::lower_bound(files_, name, {}, &FolderFile::name);
    return found != files_.end() && found->name == name ? &*found : nullptr;
  }

  std::filesystem::path path_of(const FolderFile& file) const { return candidate_.path / file.name; }

  /// A link out of the folder is read only where the model cannot be without it.
  static bool may_read(const FolderFile& file) {
    return file.contents &&
           (!file.is_outside || file.role == FileRole::weights || last_part(file.name, "/") == "config.json");
  }

  void read_settings(FolderFile& file) {
    constexpr std::uint64_t largest = 1 << 20;
    const bool is_needed = file.name == "config.json" || file.name.ends_with(".index.json");
    if (!file.name.ends_with(".json") || !file.contents ||
        (!is_needed && (file.size() > largest || !may_read(file))))
      return;
    try {
      file.json = blaming(path_of(file), [&] { return read_json(*file.contents); });
    } catch (const Error&) {
      if (file.name == "config.json") throw;
      // Any other may be JSON Lines, or no JSON that a loader reads.
      if (file.name.ends_with("config.json")) file.failure = std::current_exception();
    }
  }

  void choose_weights(const std::string& subfolder) {
    const FolderFile* config = find(subfolder + "config.json");
    const Value named = config ? config->json["transformers_weights"] : Value();
    bool has_main = false;
    for (std::vector<std::string> names : weights_file_names()) {
      if (named.text() && names.front() == "model.safetensors") {
        const std::string name = blaming(path_of(*config), [&] { return part_name(*named.text()); });
        if (!find(subfolder + name))
          throw Error(path_of(*config), "it names the weights file " + name + ", which is not there");
        std::erase(names, name);
        names.insert(names.begin(), name);
      }
      bool is_first = true;
      for (const std::string& name : names) {
        FolderFile* file = find(subfolder + name);
        // Keras's and Flax's files are no model that ckpt could write in their place.
        if (!file || (is_first && !may_hold_tensors(name))) continue;
        file->role = std::exchange(is_first, false) ? FileRole::weights : FileRole::superseded;
        if (subfolder.empty() && !std::exchange(has_main, true)) file->is_main = true;
      }
    }
  }

  void claim_shards(const FolderFile& index) {
    if (!index.name.ends_with(".index.json")) return;
    for_each_member(index.json["weight_map"], [&](const std::string&, const Value& name) {
      FolderFile* shard = find(subfolder_of(index.name) + std::string(name.text().value_or("")));
      if (shard && !shard->name.ends_with(".index.json") && !shard->is_main) shard->index = index.name;
    });
  }

  void read_tensors(FolderFile& file) {
    const bool is_known = file.role == FileRole::weights || file.role == FileRole::optimizer ||
                          file.name.ends_with(".safetensors");
    if (!file.is_main &&
        (is_passed_over(file) || !may_read(file) || !may_hold_tensors(file.name) || is_distant_copy(file)))
      return;
    try {
      const Candidate candidate = candidate_in(candidate_.folder, file.name);
      if (!is_known && file.role != FileRole::state && is_read_only_alone(candidate)) return;
      Checkpoint checkpoint = open_checkpoint(candidate, options_);
      if (const FolderFile* config = find(subfolder_of(file.name) + "config.json");
          config && file.role == FileRole::weights && config->json.dict()) {
        Value& metadata = checkpoint.source.metadata;
        if (!metadata.dict()) metadata = Dict();
        metadata.dict()->set("config", config->json);
      }
      file.role = role_by_contents(file, checkpoint);
      file.checkpoint = std::make_shared<Checkpoint>(std::move(checkpoint));
    } catch (const Error& error) {
      if (file.is_main) throw;
      // Many a `.bin` or `.pkl` is another program's own.
      const bool is_damaged =
          dynamic_cast<const Truncated*>(&error) || dynamic_cast<const ChecksumMismatch*>(&error);
      if (is_known || (is_damaged && file.size() > 0) || file.role == FileRole::state)
        file.failure = std::current_exception();
    }
  }

  bool holds_model() const {
    return std::ranges::any_of(files_, [](const FolderFile& file) {
      return file.role == FileRole::weights || (file.checkpoint && file.role != FileRole::checkpoint);
    });
  }

  void read_lone_model() {
    FolderFile* model = find(lone_model_in(*candidate_.folder));
    if (!model || !model->contents) return;
    model->role = FileRole::weights;
    model->is_main = true;
    read_tensors(*model);
    const std::vector<std::filesystem::path>& parts = model->checkpoint->source.files;
    for (FolderFile& file : files_) {
      if (file.is_main) continue;
      if (file.role == FileRole::other && names_variant(file.name)) file.role = FileRole::variant;
      if (std::ranges::count(parts, path_of(file)) == 0) continue;
      file.index = model->name;
      file.role = FileRole::weights;
    }
  }

  static FileRole role_by_contents(const FolderFile& file, const Checkpoint& checkpoint) {
    // DeepSpeed's subfolder has a copy of the weights among its state.
    const bool is_open =
        file.role == FileRole::other || (file.role == FileRole::optimizer && !contains(file.name, "/"));
    if (!is_open || !holds_tensors(checkpoint.root)) return file.role;
    const std::string layout = detect_layout(checkpoint).name;
    if (layout == "optimizer") return FileRole::optimizer;
    if (file.role == FileRole::optimizer)
      return is_state_dict(checkpoint.root) || is_module(checkpoint.root) ? FileRole::weights : file.role;
    return checkpoint.root.fields() && (layout != "unknown" || is_mapping(checkpoint.root))
               ? FileRole::weights
               : file.role;
  }

  /// With no file that a loader looks for, a lone file of weights at the top is the model.
  FolderFile* choose_main() {
    std::vector<FolderFile*> on_top;
    for (FolderFile& file : files_) {
      if (file.is_main) return &file;
      if (file.role == FileRole::weights && file.checkpoint && !contains(file.name, "/"))
        on_top.push_back(&file);
    }
    if (on_top.size() != 1 || find("model_index.json")) return nullptr;
    on_top.front()->is_main = true;
    return on_top.front();
  }

  Checkpoint assemble() && {
    Checkpoint whole = checkpoint_of_parts(candidate_.path, "folder");
    Source& source = whole.source;
    const FolderFile* main = choose_main();
    const FolderFile* config = find("config.json");
    whole.root = main ? main->checkpoint->root : Value(Dict());
    source.metadata =
        main && main->checkpoint->source.metadata.dict() ? *main->checkpoint->source.metadata.dict() : Dict();
    if (config && config->json.dict()) {
      source.metadata.dict()->set("config", config->json);
      source.format = "huggingface";
    }
    if (main && !can_be_mirrored(*main->checkpoint)) source.format = main->checkpoint->source.format;
    for (FolderFile& file : files_) {
      if (!may_read(file) && !file.failure)
        file = {file.name, is_passed_over(file) && file.contents ? file.role : FileRole::link};
      if (file.contents) source.files.push_back(path_of(file));
      source.bytes += file.size();
      if (file.failure) source.warnings.push_back(coded("unread", "not read: " + message_of(file.failure)));
      if (!file.checkpoint) continue;
      const Source& part = file.checkpoint->source;
      source.imports.insert(part.imports.begin(), part.imports.end());
      source.warnings.insert(source.warnings.end(), part.warnings.begin(), part.warnings.end());
    }
    if (!holds_model()) {
      const auto failed =
          std::ranges::find_if(files_, [](const FolderFile& file) { return file.failure != nullptr; });
      if (failed != files_.end()) std::rethrow_exception(failed->failure);
      throw Error("it is a folder that holds no model or sharded checkpoint", Hint{"name a file inside it"});
    }
    source.folder = std::move(files_);
    return whole;
  }

  static std::string message_of(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      return error.what();
    }
  }

  const Candidate& candidate_;
  const ReadOptions& options_;
  std::vector<FolderFile> files_;
};

}  // namespace

bool is_model_folder(const Candidate& candidate) {
  const auto has = [&](const std::string& name) {
    return may_hold_tensors(name) && candidate.is_folder_with(name);
  };
  return candidate.is_folder_with("model_index.json") || candidate.is_folder_with("modules.json") ||
         std::ranges::any_of(weights_file_names(),
                             [&](const auto& names) { return std::ranges::any_of(names, has); });
}

bool is_folder_of_tensors(const Candidate& candidate) {
  const auto has_tensors = [&](const std::string& name) {
    if (candidate.folder->kind_of(name) != InputFolder::Kind::folder) return may_hold_tensors(name);
    return role_by_name(name + '/') == FileRole::other &&
           is_model_folder(candidate_in(candidate.folder, name));
  };
  return !candidate.file && (std::ranges::any_of(candidate.folder->list(), has_tensors) ||
                             !lone_model_in(*candidate.folder).empty());
}

Checkpoint read_model_folder(const Candidate& candidate, const ReadOptions& options) {
  return FolderReader(candidate, options).run();
}

void add_other_files(Checkpoint& checkpoint, const Candidate& candidate) {
  Source& source = checkpoint.source;
  std::set<std::filesystem::path> read;
  for (const std::filesystem::path& path : source.files) read.insert(path.lexically_normal());
  source.folder = walk(*candidate.folder);
  for (FolderFile& file : source.folder) {
    file.is_main = read.contains((candidate.path / file.name).lexically_normal());
    file.role = role_by_name(file.name);
    if (file.is_main) {
      file.role = contains(file.name, "optim_states") ? FileRole::optimizer : FileRole::weights;
    } else if (file.is_outside || !file.contents) {
      file = {file.name, FileRole::link};
    } else {
      source.bytes += file.size();
    }
  }
}

}  // namespace ckpt
