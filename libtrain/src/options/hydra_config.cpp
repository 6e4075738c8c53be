#include "options/hydra_config.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <cstdlib>
#include <ctime>
#include <utility>

#include "ckpt/error.h"
#include "io/text_file.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// Files, references and YAML's aliases can all lead in a circle, or multiply.
constexpr int deepest = 12;
constexpr std::size_t most_values = 10'000;
constexpr std::size_t longest_text = 1 << 20;
constexpr std::size_t most_jobs = 10'000;

std::string joined(const std::string& path, const std::string& key) {
  return path.empty() || key.empty() ? path + key : path + '.' + key;
}

bool names_group(const std::string& path) {
  return is_one_of(
      path, {"task", "model", "criterion", "optimizer", "lr_scheduler", "bpe", "tokenizer", "scoring"});
}

YAML::Node parse_yaml(const std::string& text) {
  try {
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    throw Error(fmt::format("line {} is not valid YAML: {}", error.mark.line + 1, error.msg));
  }
}

Value scalar_of(const YAML::Node& node, const std::string& path) {
  if (node.IsNull()) return {};
  if (!node.IsScalar()) throw Error(path + ": a list may hold only numbers and texts");
  const std::string word = node.Tag() == "!" ? "" : lower_case(node.Scalar());  // quoted, it is a text
  return word == "true" || word == "false" ? Value(word == "true") : Value(node.Scalar());
}

void flatten(const YAML::Node& node, const std::string& path, std::map<std::string, Value>& values,
             int depth) {
  if (depth > deepest || values.size() > most_values)
    throw Error("its settings are nested too deeply, or too many");
  if (node.IsMap()) {
    for (const auto& entry : node) {
      const std::string key = entry.first.Scalar();
      if (depth > 0 || key != "defaults")
        flatten(entry.second, key == "<<" ? path : joined(path, key), values, depth + 1);
    }
  } else if (node.IsSequence()) {
    std::vector<Value> items;
    for (const YAML::Node& item : node) items.push_back(scalar_of(item, path));
    values[path] = make_list(std::move(items));
  } else if (!path.empty()) {
    values[names_group(path) ? path + "._name" : path] = scalar_of(node, path);
  }
}

std::filesystem::path with_extension(const std::filesystem::path& name) {
  return name.extension() == ".yaml" || name.extension() == ".yml" ? name.string() : name.string() + ".yaml";
}

std::pair<std::string, std::string> key_and_value(const std::string& override) {
  const std::size_t equals = override.find('=');
  const std::size_t start = override.find_first_not_of("+~");
  if (start >= equals || (equals == override.npos && !override.starts_with('~')))
    throw Error(fmt::format("'{}' is no override", override), Hint("write one as task.data=data-bin"));
  return {override.substr(start, equals - start), equals == override.npos ? "" : override.substr(equals + 1)};
}

/// Splits at the commas that no bracket or quote encloses.
std::vector<std::string> swept_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  char quote = 0;
  for (const char letter : text) {
    if (quote != 0) {
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == ',' && depth == 0) {
      values.emplace_back();
      continue;
    } else {
      depth += contains("([{", {&letter, 1}) - contains(")]}", {&letter, 1});
    }
    values.back() += letter;
  }
  return values;
}

std::string text_of(const Value& value) {
  return value.text() ? std::string(*value.text()) : repr(value, longest_text);
}

}  // namespace

HydraConfig::HydraConfig(std::filesystem::path folder, const std::optional<std::string>& name,
                         std::span<const std::string> overrides)
    : folder_(std::move(folder)) {
  std::vector<std::string> assignments;
  for (const std::string& override : overrides) {
    const auto [key, value] = key_and_value(override);
    const bool is_group = names_group(key.substr(0, key.find('/'))) || is_directory(folder_ / key);
    if (is_group && !override.starts_with('~') && !value.starts_with('{')) {
      chosen_[key] = value;
    } else {
      assignments.push_back(override);
    }
  }
  if (name) load(folder_ / with_extension(*name), "", 0);
  for (const auto& [group, option] : std::exchange(chosen_, {})) select(group, option, 0);
  for (const std::string& assignment : assignments) apply(assignment);
}

void HydraConfig::load(const std::filesystem::path& file, const std::string& package, int depth) {
  if (depth > deepest) throw Error(file, "its defaults lead back to itself");
  std::string text;
  read_lines(file, [&](std::string_view line, std::int64_t) { text.append(line) += '\n'; });
  blaming(file, [&] {
    const YAML::Node root = parse_yaml(text);
    if (!root.IsMap() && !root.IsNull()) throw Error("it holds no keys with values");
    bool has_merged = false;
    const auto merge_self = [&] {
      if (std::exchange(has_merged, true) || root.IsNull()) return;
      flatten(root, contains(text, "# @package _global_") ? "" : package, values_, 0);
    };
    const YAML::Node defaults = root.IsMap() && root["defaults"] ? root["defaults"] : YAML::Node();
    if (!defaults.IsNull() && !defaults.IsSequence()) throw Error("its defaults are no list");
    for (const YAML::Node& entry : defaults) {
      if (entry.IsScalar() && entry.Scalar() == "_self_") {
        merge_self();
      } else if (entry.IsScalar()) {
        load(file.parent_path() / with_extension(entry.Scalar()), package, depth + 1);
      } else if (entry.IsMap() && entry.size() > 0) {
        const std::string group(
            last_part(entry.begin()->first.Scalar(), " "));  // after `override` or `optional`
        const auto choice = chosen_.extract(group);
        select(group, choice ? choice.mapped() : entry.begin()->second.Scalar(), depth);
      }
    }
    merge_self();
  });
}

void HydraConfig::select(const std::string& group, const std::string& option, int depth) {
  if (option.empty() || option == "null") return;
  const std::filesystem::path choice = std::filesystem::path(group) / option;
  const std::string package = *choice.begin();
  const std::filesystem::path file = folder_ / with_extension(choice);
  if (!exists(file)) {
    // The files that come with fairseq are named after its architectures.
    values_[package + "._name"] = choice.filename().string();
    return;
  }
  // In model/transformer_lm/small.yaml, the folder names the model.
  if (choice.parent_path() != package) values_[package + "._name"] = choice.parent_path().filename().string();
  load(file, package, depth + 1);
}

void HydraConfig::apply(const std::string& override) {
  const auto [key, value] = key_and_value(override);
  if (override.starts_with('~')) return erase(key);
  // Only brackets and quotes make it YAML: a path may hold `#` or `: `.
  const bool is_yaml = value == "null" || value.find_first_of("[{\"'") == 0;
  blaming(override, [&, &key = key, &value = value] {
    flatten(is_yaml ? parse_yaml(value) : YAML::Node(value), key, values_, 1);
  });
}

void HydraConfig::erase(const std::string& path) {
  const auto is_within = [&](const auto& entry) {
    return entry.first == path || entry.first.starts_with(path + '.');
  };
  if (std::erase_if(values_, is_within) == 0)
    throw Error(fmt::format("~{}: there is no such setting to remove", path));
}

std::vector<std::string> HydraConfig::paths() const {
  std::vector<std::string> all;
  all.reserve(values_.size());
  for (const auto& entry : values_) all.push_back(entry.first);
  return all;
}

Value HydraConfig::resolve(const std::string& path, int depth) const {
  if (depth > deepest) throw Error(path + " refers to itself");
  const auto found = values_.find(path);
  if (found == values_.end()) return {};
  if (found->second.text() == "???")
    throw Error(path + " has no value", Hint(fmt::format("add {}=VALUE", path)));
  return interpolate(found->second, depth);
}

Value HydraConfig::interpolate(const Value& value, int depth) const {
  if (value.sequence()) {
    std::vector<Value> items = value.sequence()->items;
    for (Value& item : items) item = interpolate(item, depth);
    return make_list(std::move(items));
  }
  if (!value.text()) return value;
  // From the last to the first, so that one may lie within another.
  std::string text(*value.text());
  for (std::size_t start = text.rfind("${"); start != text.npos;
       start = start == 0 ? text.npos : text.rfind("${", start - 1)) {
    const std::size_t end = text.find('}', start);
    if (end == text.npos || text.size() > longest_text)
      throw Error(fmt::format("{} never ends", repr(value)));
    const Value found = look_up(text.substr(start + 2, end - start - 2), depth + 1);
    if (start == 0 && end + 1 == text.size()) return found;
    text.replace(start, end + 1 - start, text_of(found));
  }
  return text;
}

Value HydraConfig::look_up(const std::string& reference, int depth) const {
  if (values_.contains(reference)) return resolve(reference, depth);
  if (reference == "hydra:runtime.cwd") return std::filesystem::current_path().string();
  const std::string argument = reference.substr(reference.find(':') + 1);
  if (reference.starts_with("now:")) {
    static const std::time_t start = std::time(nullptr);
    std::tm local{};
    return fmt::format(fmt::runtime("{:" + argument + '}'), *localtime_r(&start, &local));
  }
  if (!reference.starts_with("env:") && !reference.starts_with("oc.env:"))
    throw Error(fmt::format("${{{}}} refers to nothing that the files or the overrides set", reference));
  const std::size_t comma = argument.find(',');
  if (const char* const variable = std::getenv(argument.substr(0, comma).c_str())) return variable;
  if (comma == argument.npos) throw Error(fmt::format("${{{}}}: that variable is not set", reference));
  return scalar_of(parse_yaml(argument.substr(comma + 1)), reference);
}

std::vector<std::vector<std::string>> expand_sweep(std::span<const std::string> overrides) {
  std::vector<std::vector<std::string>> jobs(1);
  for (const std::string& override : overrides) {
    const std::size_t start = override.find('=') + 1;
    const std::vector<std::string> values = swept_values(override.substr(start));
    if (jobs.size() * values.size() > most_jobs)
      throw Error(fmt::format("the sweep has over {} jobs", most_jobs));
    for (const std::vector<std::string>& job : std::exchange(jobs, {}))
      for (const std::string& value : values)
        jobs.emplace_back(job).push_back(override.substr(0, start) + value);
  }
  return jobs;
}

}  // namespace ckpt::train
