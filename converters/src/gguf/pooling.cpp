#include "gguf/pooling.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "container/json_values.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

struct Pooling {
  std::int64_t id;
  /// sentence-transformers names the mode, and used to have a flag for each.
  std::string_view mode;
  std::string_view flag;
};

constexpr auto poolings = std::to_array<Pooling>({{1, "mean", "pooling_mode_mean_tokens"},
                                                  {2, "cls", "pooling_mode_cls_token"},
                                                  {3, "lasttoken", "pooling_mode_lasttoken"}});

std::int64_t pooling_id(const Value& config) {
  std::vector<std::string> modes;
  for_each_member(config, [&](const std::string& key, const Value& value) {
    if (key.starts_with("pooling_mode_") && value.boolean() == true) modes.push_back(key);
    if (key == "pooling_mode") modes.emplace_back(value.text().value_or("several modes"));
  });
  const std::string given = join(modes, " and ");
  for (const auto& [id, mode, flag] : poolings) {
    if (given == mode || given == flag) return id;
  }
  throw Error(
      fmt::format("it pools by '{}', and llama.cpp takes the mean, the first token or the last", given));
}

}  // namespace

void pooling_to_gguf(const InputFolder& folder, const Keys& keys) {
  if (!folder.has("modules.json")) return;
  for_each_member(read_json(folder, "modules.json"), [&](const std::string&, const Value& module) {
    const std::string type(last_part(module["type"].text().value_or(""), "."));
    if (type == "Pooling") {
      const std::string name = fmt::format("{}/config.json", module["path"].text().value_or(""));
      keys.set("pooling_type", pooling_id(read_json(folder, name)));
    } else if (type == "Normalize") {
      keys.set(normalizes_key, true);
    } else if (type != "Transformer") {
      throw Error(fmt::format("its modules.json lists a module '{}', which llama.cpp would not run", type));
    }
  });
}

FileContents pooling_files(const Model& model) {
  const std::int64_t id = model.keys["pooling_type"].integer().value_or(0);
  if (id == 0) return {};
  if (std::ranges::count(poolings, id, &Pooling::id) == 0)
    throw Error(fmt::format("its pooling_type is {}, which sentence-transformers lacks", id));
  Dict config{{"word_embedding_dimension", model.dimensions.hidden}};
  for (const Pooling& pooling : poolings) config.set(pooling.flag, pooling.id == id);
  const auto module = [](int index, const char* path, const std::string& type) {
    return Dict{{"idx", index},
                {"name", std::to_string(index)},
                {"path", path},
                {"type", "sentence_transformers.models." + type}};
  };
  const Value modules = make_list({module(0, "", "Transformer"), module(1, "1_Pooling", "Pooling")});
  if (model.keys[normalizes_key].boolean() == true)
    modules.sequence()->items.emplace_back(module(2, "2_Normalize", "Normalize"));
  return {{"modules.json", to_json(modules, JsonStyle::indented)},
          {"1_Pooling/config.json", to_json(config, JsonStyle::indented)}};
}

}  // namespace ckpt::gguf
