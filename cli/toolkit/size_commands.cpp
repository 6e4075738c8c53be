// shrink, cast, strip and convert: one transform, with other defaults and flags for each.

#include "ckpt/dequantize.h"
#include "ckpt/warning.h"
#include "commands.h"
#include "writing.h"

namespace ckpt::cli {
namespace {

const std::map<std::string, std::optional<DType>> dtypes = {
    {"fp16", DType::float16}, {"bf16", DType::bfloat16}, {"fp32", DType::float32}, {"keep", std::nullopt}};

class SizeCommand {
 public:
  SizeCommand(CommandLine& line, const char* name, const char* description, RewriteOptions defaults = {})
      : save_(line.invocation.save),
        state_(std::make_shared<State>(State{std::move(defaults)})),
        app_(add_writer(line, name, description, [state = state_](const Invocation& invocation, Written&) {
          return run(invocation, *state);
        })) {}

  CLI::App& app() { return app_; }
  RewriteOptions& options() { return state_->options; }

  void add_cast_flags(const std::vector<std::string>& choices, const char* help, bool required) {
    const auto set_dtype = [&rewrite = options()](const std::string& name) {
      rewrite.dtype = dtypes.at(name);
      rewrite.only_if_smaller = false;
    };
    one_of(choices, app_.add_option_function<std::string>("--dtype", set_dtype, help))->required(required);
    add_list(app_, "--keep", options().keep, "GLOB", "Leave the weights with matching names as they are");
    one_of({"keep", "clamp", "error"},
           app_.add_option("--on-overflow", state_->on_overflow,
                           "For a tensor with values out of range (default: keep its dtype)"));
    add_max_error(app_, save_);
  }

  void add_training_state_flags() {
    CLI::Option* keep = app_.add_flag_callback(
        "--keep-ema", [&rewrite = options()] { rewrite.drop_ema = false; },
        "Keep the EMA copy even where its loader does not read it");
    add_ema_choices()->excludes(keep);
  }

  /// Returns --drop-ema.
  CLI::Option* add_ema_choices() {
    app_.add_flag("--use-ema", options().use_ema, "Put the EMA values in place of the weights");
    return app_.add_flag("--drop-ema", options().drop_any_ema,
                         "Drop the EMA copy even where a loader may read it");
  }

  void add_dequantize() {
    app_.add_flag("--dequantize", state_->dequantizes, "Decode quantized weights too, and drop their scales");
  }

  void add_weights_only() {
    app_.add_flag("--weights-only", options().weights_only,
                  "Make it acceptable to torch.load(weights_only=True)");
  }

 private:
  struct State {
    RewriteOptions options;
    std::string on_overflow;
    bool dequantizes = false;
  };

  static Rewrite run(Invocation invocation, State& state) {
    auto& [options, on_overflow, dequantizes] = state;
    options.on_overflow = on_overflow == "clamp"   ? OnOverflow::clamp
                          : on_overflow == "error" ? OnOverflow::error
                                                   : OnOverflow::keep;
    // What is merged or decoded stays in float32 until the cast, so that it is rounded once.
    if (options.dtype && !options.only_if_smaller) invocation.merge.dtype = DType::float32;
    Rewrite draft = open_draft(invocation);
    // Merging has dequantized it already.
    if (dequantizes && invocation.adapter.empty()) draft = dequantize(std::move(draft), {DType::float32});
    if (!options.dtype && (!options.keep.empty() || !on_overflow.empty()))
      draft.warnings.push_back(
          coded("no_effect", "--keep and --on-overflow have no effect with --dtype keep"));
    return rewrite(std::move(draft), options, job_progress());
  }

  SaveOptions& save_;
  std::shared_ptr<State> state_;
  CLI::App& app_;
};

void add_shrink(CommandLine& line) {
  SizeCommand shrink(line, "shrink", "Write the small file: strip, cast, tie and compact in one pass",
                     shrink_options());
  CLI::App& app = shrink.app();
  RewriteOptions& options = shrink.options();
  shrink.add_cast_flags({"fp16", "bf16", "keep"},
                        "For the weights (default: stored in 16 bits, and loaded as before)", false);
  app.add_flag_callback(
      "--keep-optimizer", [&] { options.drop_optimizer = options.drop_ema = false; },
      "Keep what resuming needs: the optimizer state and any EMA copy");
  shrink.add_training_state_flags();
  CLI::Option* no_tie =
      app.add_flag_callback("--no-tie", [&] { options.tie = false; }, "Keep equal weights apart");
  app.add_flag("--tie", options.tie_any, "Store equal weights once, even if only ckpt restores their names")
      ->excludes(no_tie)
      ->excludes("--copy-tied");
  app.add_flag("--scrub", options.scrub, "Remove paths and user names too, besides credentials");
  shrink.add_weights_only();
}

}  // namespace

void add_size_commands(CommandLine& line) {
  add_shrink(line);
  SizeCommand cast(line, "cast", "Change the dtype of the floating weights");
  cast.add_cast_flags({"fp16", "bf16", "fp32"}, "For the weights", true);
  cast.add_dequantize();
  SizeCommand(line, "strip", "Drop the optimizer state and EMA copies", strip_options())
      .add_training_state_flags();
  SizeCommand convert(line, "convert", "Write it in another format or model layout");
  convert.add_weights_only();
  convert.add_ema_choices();
}

}  // namespace ckpt::cli
