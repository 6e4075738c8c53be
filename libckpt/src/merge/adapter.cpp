#include "merge/adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ckpt/text.h"
#include "layout/recognise.h"
#include "support/strings.h"
#include "surgery/substitution.h"

namespace ckpt {
namespace {

/// A setting with exceptions, such as `r` with `rank_pattern`. The first pattern that ends a name counts.
class ModuleSetting {
 public:
  ModuleSetting(const Value& config, const char* key, const char* exceptions)
      : usual_(number_of(config[key], key)) {
    for_each_member(config[exceptions], [&](const std::string& pattern, const Value& value) {
      try {
        exceptions_.emplace_back(Substitution("^(?:.*\\.)?(?:" + pattern + ")$", ""),
                                 number_of(value, "value"));
      } catch (const Error& error) {
        throw Error(fmt::format("{} in its {}: {}", pattern, exceptions, error.cause()));
      }
    });
  }

  double of(const std::string& module) const {
    const auto found = std::ranges::find_if(
        exceptions_, [&](const auto& exception) { return exception.first.apply(module).has_value(); });
    return found == exceptions_.end() ? usual_ : found->second;
  }

 private:
  static double number_of(const Value& value, const char* key) {
    if (!value.number() || !std::isfinite(*value.number()))
      throw Error(fmt::format("its {} is no number", key));
    return *value.number();
  }

  double usual_;
  std::vector<std::pair<Substitution, double>> exceptions_;
};

/// One module's tensors, by what follows its name, such as `lora_A.weight`.
using LoraTensors = std::map<std::string, Tensor>;

std::optional<Tensor> take(LoraTensors& tensors, const char* key) {
  auto node = tensors.extract(key);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

LoraLayer make_layer(const std::string& module, LoraTensors tensors, const Value& config) {
  const auto need = [&](const char* key) {
    const std::optional<Tensor> tensor = take(tensors, key);
    if (!tensor) throw Error(fmt::format("it lacks {}.{}", module, key), Hint{"save the adapter again"});
    if (!is_floating(tensor->dtype) || tensor->element_count() == 0)
      throw Error(fmt::format("{}.{} holds no floating values", module, key),
                  Hint{"if it was trained in shards, gather them before saving"});
    return *tensor;
  };
  const bool is_embedding = tensors.contains("lora_embedding_A") || tensors.contains("lora_embedding_B");
  LoraLayer layer{.module = module,
                  .a = need(is_embedding ? "lora_embedding_A" : "lora_A.weight"),
                  .b = need(is_embedding ? "lora_embedding_B" : "lora_B.weight"),
                  .is_embedding = is_embedding};
  if (config["use_dora"].boolean() == true) {
    layer.magnitude = need(tensors.contains("lora_magnitude_vector.weight") ? "lora_magnitude_vector.weight"
                                                                            : "lora_magnitude_vector");
  } else if (config["lora_bias"].boolean() == true) {
    layer.bias = need("lora_B.bias");
  }
  if (!tensors.empty())
    throw Error(fmt::format("its config has no use for {}.{}", module, tensors.begin()->first));
  return layer;
}

void check_rank(const LoraLayer& layer, double rank) {
  const Shape& a = layer.a.shape;
  const Shape& b = layer.b.shape;
  if (a.size() > 2 && b.size() == a.size() && b[1] < a[0] && a[0] % b[1] == 0)
    throw Error(layer.module + " is a convolution with groups, whose LoRA cannot be merged");
  if (a.size() < 2 || b.size() != a.size() || static_cast<double>(a[0]) != rank || b[1] != a[0] ||
      std::cmp_not_equal(layer.b.element_count(), b[0] * b[1])) {
    throw Error(fmt::format("its config gives {} the rank {}, but its factors are {} and {}", layer.module,
                            rank, format_shape(b), format_shape(a)));
  }
}

bool is_in_modules_to_save(const Value& config, const std::string& name) {
  bool is_listed = false;
  for_each_member(config["modules_to_save"], [&](const std::string&, const Value& module) {
    is_listed = is_listed || (module.text() && contains(name, std::string(*module.text()) + '.'));
  });
  return is_listed;
}

/// The name in the base model, less what PEFT's wrappers put into it.
std::string unwrapped(const std::string& key) {
  std::string name = without_wrappers(key);
  if (constexpr std::string_view prefix = "base_model.model."; name.starts_with(prefix))
    name.erase(0, prefix.size());
  for (const char* wrapper : {".modules_to_save.default.", ".modules_to_save."})
    name = replace_all(name, wrapper, ".");
  return name;
}

const FolderFile* find_file(const Source& source, std::string_view name) {
  const auto found = std::ranges::find(source.folder, name, &FolderFile::name);
  if (found == source.folder.end()) return nullptr;
  if (found->failure) std::rethrow_exception(found->failure);
  return &*found;
}

Value tensors_of(const Source& source) {
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (const FolderFile* file = find_file(source, name); file && file->checkpoint)
      return file->checkpoint->root;
  }
  throw Error("it has no adapter_model.safetensors or adapter_model.bin");
}

}  // namespace

Adapter read_adapter(const Checkpoint& folder) {
  const FolderFile* config_file = find_file(folder.source, "adapter_config.json");
  if (!config_file || !config_file->json.dict())
    throw Error("it is no folder with an adapter_config.json",
                Hint{"as the adapter, give the folder that PEFT's save_pretrained() wrote"});
  const Value& config = config_file->json;
  refuse_unimplemented(config);

  Adapter adapter{config};
  std::map<std::string, LoraTensors> modules;
  for_each_member(tensors_of(folder.source), [&](const std::string& key, const Value& value) {
    if (!value.tensor()) throw Error(key + " is no tensor");
    // The frozen twin of a module in `modules_to_save`, which the model does not run.
    if (contains(key, ".original_module.")) return;
    const std::string name = unwrapped(key);
    const std::size_t dot = name.rfind(".lora_");
    if (dot == name.npos) {
      const bool is_copy =
          config["ensure_weight_tying"].boolean() != true && is_in_modules_to_save(config, name);
      adapter.saved.push_back({name, *value.tensor(), is_copy});
    } else if (!modules[name.substr(0, dot)]
                    .emplace(replace_all(name.substr(dot + 1), ".default", ""), *value.tensor())
                    .second) {
      throw Error("it has " + name + " twice");
    }
  });
  if (modules.empty())
    throw Error("it holds no LoRA tensors", Hint{"if it was trained in shards, gather them before saving"});

  const ModuleSetting ranks(config, "r", "rank_pattern");
  const ModuleSetting alphas(config, "lora_alpha", "alpha_pattern");
  for (auto& [module, tensors] : modules) {
    LoraLayer& layer = adapter.layers.emplace_back(make_layer(module, std::move(tensors), config));
    const double rank = ranks.of(module);
    check_rank(layer, rank);
    layer.scaling = alphas.of(module) / (config["use_rslora"].boolean() == true ? std::sqrt(rank) : rank);
  }
  return adapter;
}

}  // namespace ckpt
