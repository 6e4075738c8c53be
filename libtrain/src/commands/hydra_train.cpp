#include <fmt/format.h>

#include <cstdlib>

#include "ckpt/error.h"
#include "commands/command.h"
#include "commands/train.h"
#include "host/host_scope.h"
#include "host/messages.h"
#include "options/hydra_config.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// Tells the ranks that a job starts which job of the sweep is theirs.
constexpr auto job_variable = "CKPT_HYDRA_JOB";

bool is_for_training(std::string_view group) {
  return is_one_of(group, {"common", "distributed_training", "dataset", "optimization", "checkpoint", "ema",
                           "task", "model", "criterion", "optimizer", "lr_scheduler", "bpe", "tokenizer"});
}

bool is_for_others(std::string_view group) {
  return is_one_of(group,
                   {"hydra", "generation", "common_eval", "eval_lm", "interactive", "scoring", "bmuf"});
}

/// `lr` for optimization.lr, `encoder-layers` for model.encoder.layers, and `arch` for model._name.
std::string flag_name(const std::string& group, std::string key) {
  if (key == "_name") key = group == "model" ? "arch" : group;
  std::ranges::replace(key, '.', '-');
  std::ranges::replace(key, '_', '-');
  return key;
}

std::vector<std::string> training_flags() {
  Options catalogue = Options::catalogue();
  configure_train(catalogue);
  std::vector<std::string> names{"data"};
  for (const Declaration& option : catalogue.declarations())
    names.insert(names.end(), option.names.begin(), option.names.end());
  return names;
}

Error unknown_setting(const std::string& path, const std::string& name, std::span<const std::string> known) {
  const auto suggestion = nearest(name, known);
  return Error("unknown setting " + path, Hint(suggestion ? "did you mean " + key_of(*suggestion) + "?"
                                                          : "its key must be a flag of `ckpt train`"));
}

Settings settings_of(const HydraConfig& config) {
  const std::vector<std::string> known = training_flags();
  Settings settings;
  std::map<std::string, std::string> sources;
  std::vector<std::string> idle;
  for (const std::string& path : config.paths()) {
    const std::string group = path.substr(0, path.find('.'));
    if (is_for_others(group) || (path == group && config.at(path).is_none())) {
      if (path != "hydra.run.dir" && path != "hydra.sweep.dir") idle.push_back(path);
      continue;
    }
    if (!is_for_training(group) || path == group)
      throw Error("unknown setting " + path,
                  Hint("a setting lies in a group, as in optimization.lr or model.dropout"));
    const std::string name = flag_name(group, path.substr(group.size() + 1));
    const Value value = config.at(path);
    // A file may list all of fairseq's settings, with those for features that are missing here switched off.
    if (value.is_none() || (value.boolean() == false && std::ranges::count(known, name) == 0)) continue;
    if (std::ranges::count(known, name) == 0) throw unknown_setting(path, name, known);
    if (const Value* earlier = settings.find(name); earlier && !same_setting(*earlier, value))
      throw Error(fmt::format("{} and {} differ, but are one setting here", sources[name], path));
    settings.set(name, value);
    sources[name] = path;
  }
  if (!settings.find("data")) throw Error("task.data has no value", Hint("add task.data=FOLDER"));
  if (!idle.empty()) note("{} {} no effect on training", list_some(idle), idle.size() == 1 ? "has" : "have");
  return settings;
}

/// Hydra would change into `folder`. Here only what is written goes there, so that inputs are where one
/// expects.
void write_into(const std::filesystem::path& folder, const std::string& job, Settings& settings) {
  if (!settings.find("save-dir")) settings.set("save-dir", "checkpoints");
  for (const char* name : {"save-dir", "tensorboard-logdir", "log-file"}) {
    Value* const value = settings.find(name);
    if (!value || !value->text()) continue;
    const std::filesystem::path path = folder / *value->text();
    if (job.empty()) {
      *value = path.string();
    } else {
      *value = name == std::string_view("log-file") ? path.string() + '.' + job : (path / job).string();
    }
  }
}

class HydraTrain : public Command {
 public:
  explicit HydraTrain(Options& options) : in_(options, "", "Configuration") {}

  int run() override {
    const std::vector<std::string>& overrides = in_.options().operands();
    const auto jobs = sweeps_ ? expand_sweep(overrides) : std::vector<std::vector<std::string>>{overrides};
    const char* const own_job = std::getenv(job_variable);
    HostScope& call = HostScope::current();
    call.is_quiet = own_job != nullptr;
    // All are composed first, so that a mistake in the last does not wait for the others to train.
    std::vector<Settings> all;
    all.reserve(jobs.size());
    for (const auto& job : jobs) all.push_back(compose(job));

    for (std::size_t index = 0; index < jobs.size(); ++index) {
      if (own_job && own_job != std::to_string(index)) continue;
      if (jobs.size() > 1) note("job {} of {}: {}", index + 1, jobs.size(), name_of(jobs[index]));
      if (shown_) {
        for (const auto& [name, value] : all[index].entries)
          print_output(
              fmt::format("{}: {}\n", *name.text(), value.text() ? *value.text() : repr(value, 1 << 20)));
      } else if (const int status =
                     train(all[index], call.host, {{job_variable, std::to_string(index)}}).status) {
        return status;
      }
    }
    return 0;
  }

 private:
  /// The overrides that set it apart from the other jobs.
  std::string name_of(std::vector<std::string> job) const {
    std::erase_if(job, [&](const std::string& override) {
      return std::ranges::count(in_.options().operands(), override) > 0;
    });
    return replace_all(join(job, ","), "/", "_");
  }

  Settings compose(const std::vector<std::string>& job) const {
    const HydraConfig config(folder_, name_, job);
    Settings settings = settings_of(config);
    const Value folder = config.at(sweeps_ ? "hydra.sweep.dir" : "hydra.run.dir");
    write_into(folder.text().value_or(""), name_of(job), settings);
    return settings;
  }

  OptionGroup in_;
  std::string folder_ = in_.text("config-dir|config-path", ".", "the folder of the YAML files");
  std::optional<std::string> name_ = in_.text("config-name", "the file to start from");
  bool sweeps_ = in_.flag("multirun|m", "train once for each value of KEY=A,B, into a folder of its own");
  std::optional<std::string> shown_ =
      in_.text_or("cfg|c", "job", "print the flags that `ckpt train` gets, and stop");
};

}  // namespace

std::unique_ptr<Command> configure_hydra_train(Options& options) {
  return std::make_unique<HydraTrain>(options);
}

}  // namespace ckpt::train
