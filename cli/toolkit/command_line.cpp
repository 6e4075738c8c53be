#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>

#include "ckpt/byte_count.h"
#include "help.h"
#include "invocation.h"

namespace ckpt::cli {
namespace {

const std::map<std::string, std::optional<DType>> dtypes = {
    {"fp16", DType::float16}, {"bf16", DType::bfloat16}, {"fp32", DType::float32}, {"keep", std::nullopt}};

/// The `=` that ends a pattern: not that of a lookahead, nor one that is escaped or in brackets.
std::size_t end_of_pattern(const std::string& text) {
  int depth = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    in_brackets = in_brackets ? text[at] != ']' : text[at] == '[';
    if (in_brackets) continue;
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (text[at] == '=' && depth == 0) return at;
  }
  return text.rfind('=');  // the pattern is malformed, and compiling it will say how
}

std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text) {
  const std::size_t equals = flag == "--rename" ? end_of_pattern(text) : text.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw Error(flag + " " + text + " lacks the form LEFT=RIGHT");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

CLI::Option* one_of(const std::vector<std::string>& choices, CLI::Option* option) {
  return option->check(CLI::IsMember(choices))->option_text(fmt::to_string(fmt::join(choices, "|")));
}

/// Declares every command and flag, and fills an Invocation as they are parsed.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ckpt " CKPT_VERSION);
    app_.require_subcommand(0, 1);
    app_.formatter_fn(
        [](const CLI::App* app, const std::string&, CLI::AppFormatMode) { return help_of(*app); });
    app_.option_defaults()->group(own_flags);
    add_readers();
    add_size_commands();
    add_convert();
    add_average();
    add_edit();
    add_writer(Command::recover, "recover", "Save every whole tensor of a file that is damaged or cut short");
  }

  std::optional<Invocation> parse(int argc, char** argv) && {
    const std::string first = argc > 1 ? argv[1] : "--help";
    if (!first.starts_with('-') &&
        app_.get_subcommands([&](CLI::App* app) { return app->check_name(first); }).empty()) {
      throw Error("'" + first +
                  "' is no command; to look into a file run `ckpt inspect FILE`, or see `ckpt --help`");
    }
    try {
      app_.parse(argc, argv);
      if (app_.get_subcommands().empty()) throw CLI::CallForHelp();
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      const Hint help{"see `ckpt " + (first.starts_with('-') ? "" : first + " ") + "--help`"};
      // An unknown flag's value is taken for a file, and CLI11 would complain of that instead.
      for (const std::string& word : app_.remaining(true)) {
        if (word.starts_with('-') && word != "--")
          throw Error("there is no flag " + word.substr(0, word.find('=')), help);
      }
      throw Error(error.what(), help);
    }
    finish();
    return std::move(result_);
  }

 private:
  CLI::App& add_command(Command command, const char* name, const char* description) {
    CLI::App& app = *app_.add_subcommand(name, description);
    app.group(command < Command::shrink ? "Looking" : "Writing");
    app.preparse_callback([this, command](std::size_t) {
      result_.command = command;
      if (command == Command::shrink) result_.rewrite = shrink_options();
      if (command == Command::strip) result_.rewrite = strip_options();
    });
    const int least = command == Command::diff ? 2 : 1;
    const bool takes_many = command == Command::average || command == Command::verify;
    app.add_option("FILE", inputs_)
        ->required()
        ->expected(least, takes_many ? -1 : least)
        ->option_text(least == 2   ? "BEFORE AFTER"
                      : takes_many ? "FILE..."
                                   : "FILE");
    app.add_flag("--json", result_.json, "Report as JSON")->group("Report");
    return app;
  }

  CLI::App& add_writer(Command command, const char* name, const char* description) {
    CLI::App& app = add_command(command, name, description);
    SaveOptions& save = result_.save;
    app.option_defaults()->group("Output");
    CLI::Option* output =
        app.add_option("-o,--output", output_, "Where to write; its extension gives the format")
            ->option_text("OUT");
    std::vector<std::string> formats;
    for (const OutputFormat& format : output_formats()) formats.push_back(format.name);
    one_of(formats, app.add_option("--to", save.format, "The format to write"));
    app.add_flag("--dry-run", save.dry_run, "Report, and write nothing");
    app.add_flag("--force", save.overwrite, "Replace OUT if it exists");
    if (command != Command::average)
      app.add_flag("--in-place", save.in_place, "Replace the input")->excludes(output);
    if (command != Command::recover)
      app.add_flag("--ignore-checksums", ignore_checksums_, "Copy bytes that fail their checksum");

    app.option_defaults()->group("For some formats");
    app.add_option_function<std::string>(
           "--max-shard-size",
           [&](const std::string& text) { save.max_shard_bytes = parse_bytes("--max-shard-size", text); },
           "safetensors: split into files of at most this size, such as 2GB or 500MiB")
        ->option_text("SIZE");
    CLI::Option* prefer = add_list(app, "--prefer-name", save.prefer_names, "GLOB",
                                   "safetensors: of tied names, store this one");
    app.add_flag("--copy-tied", save.copy_tied, "safetensors: store a copy under each tied name")
        ->excludes(prefer);
    app.add_option_function<int>(
           "--compress", [&](int level) { save.compression = level; }, "HDF5: the deflate level, from 1 to 9")
        ->check(CLI::Range(1, 9))
        ->option_text("LEVEL");
    one_of({"int8"}, app.add_option_function<std::string>(
                         "--quantize,--quantization", [&](const std::string&) { save.quantize = true; },
                         "CTranslate2: store the matrices in this type"));
    app.option_defaults()->group(own_flags);
    return app;
  }

  /// A flag that may be repeated, and takes one value each time.
  static CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values,
                               const char* type, const char* help) {
    return app.add_option(flag, values, help)->option_text(type)->allow_extra_args(false);
  }

  void add_readers() {
    CLI::App& inspect =
        add_command(Command::inspect, "inspect", "Show where a checkpoint's bytes went, and what could go");
    one_of({"section", "dtype", "module"},
           inspect.add_option("--by", by_, "The breakdowns, separated by commas (default: section,dtype)"))
        ->delimiter(',')
        ->allow_extra_args(false);
    inspect.add_flag("--tensors", result_.inspect.tensors, "List every tensor");
    CLI::Option* hash =
        inspect.add_flag("--hash", result_.inspect.hashes, "List them with the SHA-256 of their values");
    CLI::Option* stats = inspect.add_flag("--stats", result_.inspect.statistics,
                                          "List them with min, max, mean, deviation, zeros, NaN and inf");
    inspect.add_flag("--quick", result_.inspect.quick, "Read metadata only")->excludes(hash)->excludes(stats);

    add_command(Command::config, "config", "Show the settings that matter, the true dimensions and the batch")
        .add_flag("--all", result_.all, "Show every stored value that is no tensor");

    CLI::App& diff = add_command(Command::diff, "diff",
                                 "Explain why two checkpoints differ in size, settings and weights");
    CLI::Option* quick = diff.add_flag("--quick", result_.diff.quick, "Read metadata only");
    const auto add_tolerance = [&](const char* flag, double Tolerance::* part, const char* help) {
      const auto set = [this, flag, part](double value) {
        if (!(value >= 0)) throw Error(std::string(flag) + " takes a number that is not negative");
        std::optional<Tolerance>& tolerance = result_.diff.tolerance;
        (tolerance ? *tolerance : tolerance.emplace()).*part = value;
      };
      diff.add_option_function<double>(flag, set, help)->option_text("X")->excludes(quick);
    };
    add_tolerance("--atol", &Tolerance::absolute, "A value that moved by at most X is no difference");
    add_tolerance("--rtol", &Tolerance::relative, "Nor is one that moved by X times its size more");
    add_list(diff, "--only", result_.diff.only, "GLOB", "Compare the matching tensors, and nothing else");
    diff.add_flag("--all", result_.all, "List every change, and measure all tensors, not only the weights");

    add_command(Command::verify, "verify",
                "Check for damage, NaN and inf, and list what unpickling would import")
        .add_flag("--strict", result_.verify.strict,
                  "Fail too on unread parts, credentials, and pickles that weights_only=True refuses");
  }

  void add_cast_flags(CLI::App& app, const std::vector<std::string>& choices, const char* help,
                      bool required) {
    RewriteOptions& rewrite = result_.rewrite;
    const auto set_dtype = [&](const std::string& name) {
      rewrite.dtype = dtypes.at(name);
      rewrite.only_if_smaller = false;
    };
    one_of(choices, app.add_option_function<std::string>("--dtype", set_dtype, help))->required(required);
    add_list(app, "--keep", rewrite.keep, "GLOB", "Leave the weights with matching names as they are");
    one_of({"keep", "clamp", "error"},
           app.add_option("--on-overflow", on_overflow_,
                          "For a tensor with values out of range (default: keep its dtype)"));
  }

  void add_training_state_flags(CLI::App& app) {
    RewriteOptions& rewrite = result_.rewrite;
    CLI::Option* keep = app.add_flag_callback(
        "--keep-ema", [&] { rewrite.drop_ema = false; },
        "Keep the EMA copy even where its loader does not read it");
    add_ema_choices(app)->excludes(keep);
  }

  /// Returns --drop-ema.
  CLI::Option* add_ema_choices(CLI::App& app) {
    app.add_flag("--use-ema", result_.rewrite.use_ema, "Put the EMA values in place of the weights");
    return app.add_flag("--drop-ema", result_.rewrite.drop_any_ema,
                        "Drop the EMA copy even where a loader may read it");
  }

  void add_weights_only(CLI::App& app) {
    app.add_flag("--weights-only", result_.rewrite.weights_only,
                 "Make it acceptable to torch.load(weights_only=True)");
  }

  void add_size_commands() {
    RewriteOptions& rewrite = result_.rewrite;
    CLI::App& shrink = add_writer(Command::shrink, "shrink",
                                  "Write the small file: strip, cast, tie and compact in one pass");
    add_cast_flags(shrink, {"fp16", "bf16", "keep"},
                   "For the weights (default: stored in 16 bits, and loaded as before)", false);
    shrink.add_flag_callback(
        "--keep-optimizer", [&] { rewrite.drop_optimizer = rewrite.drop_ema = false; },
        "Keep what resuming needs: the optimizer state and any EMA copy");
    add_training_state_flags(shrink);
    CLI::Option* no_tie =
        shrink.add_flag_callback("--no-tie", [&] { rewrite.tie = false; }, "Keep equal weights apart");
    shrink
        .add_flag("--tie", rewrite.tie_any,
                  "Store equal weights once, even if only ckpt restores their names")
        ->excludes(no_tie)
        ->excludes("--copy-tied");
    shrink.add_flag("--scrub", rewrite.scrub, "Remove paths and user names too, besides credentials");
    add_weights_only(shrink);

    add_cast_flags(add_writer(Command::cast, "cast", "Change the dtype of the floating weights"),
                   {"fp16", "bf16", "fp32"}, "For the weights", true);
    add_training_state_flags(add_writer(Command::strip, "strip", "Drop the optimizer state and EMA copies"));
  }

  void add_convert() {
    CLI::App& convert = add_writer(Command::convert, "convert", "Write it in another format or model layout");
    add_weights_only(convert);
    add_ema_choices(convert);
  }

  void add_average() {
    add_writer(Command::average, "average", "Average the weights of several checkpoints")
        .add_option_function<std::size_t>(
            "--last", [&](std::size_t count) { result_.last = count; },
            "Take the last N numbered checkpoints of the folder FILE")
        ->check(CLI::Range(1, 100'000))
        ->option_text("N");
  }

  void add_edit() {
    EditOptions& edit = result_.edit;
    CLI::App& app = add_writer(Command::edit, "edit",
                               "Rename, drop or extract tensors, change settings or the vocabulary");
    add_list(app, "--extract", edit.extract, "GLOB", "Write a state dict of only the matching weights");
    add_list(app, "--drop", edit.drop, "GLOB", "Remove the matching tensors, subtrees or files");
    add_list(app, "--strip-prefix", edit.strip_prefixes, "PREFIX",
             "Remove it from weight names, however it is stacked");
    add_list(app, "--rename", renames_, "REGEX=NEW",
             "Replace a pattern in weight names; \\1 or $1 is its first group");
    app.add_option("--add-prefix", edit.add_prefix, "Put it before every weight name")->option_text("PREFIX");
    add_list(app, "--set", settings_, "KEY=VALUE", "Set a setting, by its name or path, to a Python literal");
    CLI::Option* old_dictionary =
        app.add_option("--old-dict", old_dictionary_, "The dictionary that it was trained with")
            ->option_text("FILE");
    app.add_option("--new-dict", new_dictionary_, "Trim or extend the vocabulary to this dictionary")
        ->option_text("FILE")
        ->needs(old_dictionary);
    old_dictionary->needs("--new-dict");
    add_list(app, "--vocab-weight", edit.vocabulary_weights, "GLOB",
             "The weights whose rows follow the dictionary (default: by name)")
        ->needs(old_dictionary);
  }

  void finish() {
    result_.inputs.assign(inputs_.begin(), inputs_.end());
    result_.output = result_.save.in_place ? inputs_.front() : output_;
    if (result_.command >= Command::shrink && result_.output.empty() && !result_.save.dry_run) {
      throw Error(std::string("say where to write with -o OUT") +
                  (result_.command == Command::average ? "" : ", or use --in-place"));
    }
    if (!by_.empty()) result_.by = by_;
    result_.diff.all = result_.all;
    // Reports read most tensors only in part, so checking them is left to `verify`.
    result_.read.verify_checksums = result_.command >= Command::shrink && !ignore_checksums_;

    RewriteOptions& rewrite = result_.rewrite;
    rewrite.on_overflow = on_overflow_ == "clamp"   ? OnOverflow::clamp
                          : on_overflow_ == "error" ? OnOverflow::error
                                                    : OnOverflow::keep;
    if (!rewrite.dtype && (!rewrite.keep.empty() || !on_overflow_.empty())) {
      result_.warnings.emplace_back("--keep and --on-overflow have no effect with --dtype keep");
    }
    for (const std::string& text : renames_)
      result_.edit.renames.push_back(split_assignment("--rename", text));
    for (const std::string& text : settings_)
      result_.edit.settings.push_back(split_assignment("--set", text));
    result_.edit.old_dictionary = old_dictionary_;
    result_.edit.new_dictionary = new_dictionary_;
  }

  CLI::App app_{"ckpt says why a checkpoint is as big as it is, and writes the small one.", "ckpt"};
  Invocation result_;
  std::vector<std::string> inputs_;
  std::vector<std::string> by_;
  std::vector<std::string> renames_;
  std::vector<std::string> settings_;
  std::string output_;
  std::string on_overflow_;
  std::string old_dictionary_;
  std::string new_dictionary_;
  bool ignore_checksums_ = false;
};

}  // namespace

std::optional<Invocation> parse_command_line(int argc, char** argv) {
  return CommandLine().parse(argc, argv);
}

}  // namespace ckpt::cli
