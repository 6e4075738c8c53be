#include "report/log.h"

#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/host_scope.h"
#include "host/messages.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

LogFormat choose_format(const LogOptions& options) {
  using enum LogFormat;
  const LogFormat on_terminal = options.hides_bar ? simple : tqdm;
  const LogFormat format = options.given_format().value_or(isatty(STDOUT_FILENO) ? on_terminal : json);
  return format == tqdm && !isatty(STDERR_FILENO) ? simple : format;
}

bool is_whole(double value) { return std::abs(value) < 0x1p53 && value == std::trunc(value); }

nlohmann::ordered_json json_number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  if (is_whole(value)) return static_cast<std::int64_t>(value);
  return value;
}

std::string to_text(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    if (name.ends_with("_bytes")) {
      text += fmt::format(" | {} {}", name.substr(0, name.rfind('_')),
                          format_bytes(static_cast<std::uint64_t>(value)));
    } else if (is_whole(value) || value >= 1000) {
      text += fmt::format(" | {} {:.0f}", name, value);
    } else {
      text += fmt::format(" | {} {:.4g}", name, value);
    }
  }
  return text;
}

/// fairseq's names for the runs.
std::string board_of(const Event& event) {
  if (event.kind == "valid") return event.subset;
  return event.kind == "update" ? "train_inner" : "train";
}

}  // namespace

std::optional<LogFormat> LogOptions::given_format() const {
  using enum LogFormat;
  static const std::map<std::string, LogFormat> named{
      {"json", json}, {"simple", simple}, {"tqdm", tqdm}, {"none", none}};
  return format.empty() ? std::nullopt : std::optional(named.at(format));
}

std::string to_json(const Event& event) {
  nlohmann::ordered_json line{{"event", event.kind}};
  if (!event.subset.empty()) line["subset"] = valid_utf8(event.subset);
  for (const auto& [name, value] : event.metrics) line[name] = json_number(value);
  return line.dump() + '\n';
}

Log::Log(const LogOptions& options) : options_(options), format_(choose_format(options)) {
  if (options.tensorboard) std::filesystem::create_directories(*options.tensorboard);
  if (!options.file) return;
  file_.open(*options.file, std::ios::app);
  if (!file_) throw Error(*options.file, "cannot open it for writing");
}

void Log::write(const Event& event) {
  if (const HostScope& call = HostScope::current(); !call.is_quiet) call.host.on_event(event);
  if (format_ == LogFormat::json) {
    print_output(to_json(event));
  } else if (format_ == LogFormat::simple || event.kind != "update") {
    print_output(board_of(event) + to_text(event.metrics) + '\n');
  }
  if (options_.file && !(file_ << to_json(event) << std::flush))
    throw Error(*options_.file, "cannot write to it");
  if (options_.tensorboard) {
    const std::string name = board_of(event);
    TensorboardWriter& board =
        boards_.try_emplace(name, std::filesystem::path(*options_.tensorboard) / name).first->second;
    board.write(static_cast<std::int64_t>(find_metric(event.metrics, "num_updates").value_or(0)),
                event.metrics);
  }
}

void Log::start_progress(const std::string& label, std::int64_t done, std::int64_t total) {
  if (format_ == LogFormat::tqdm) bar_.emplace(label, done, total);
}

void Log::show_progress(std::int64_t done, const Metrics& metrics) {
  if (!bar_) return;
  Metrics headline = metrics;
  std::erase_if(headline,
                [](const Metric& metric) { return !is_one_of(metric.name, {"loss", "ppl", "wps", "lr"}); });
  bar_->show(done, to_text(headline));
}

}  // namespace ckpt::train
