#include <fmt/format.h>

#include <algorithm>

#include "commands.h"
#include "converters/quantize.h"
#include "writing.h"

namespace ckpt::cli {
namespace {

/// The type decides the format, so an output that asks for another is a mistake.
void settle_format(Invocation& given, const std::string& type) {
  const std::vector<QuantizationType> types = quantization_types();
  const std::string& format = std::ranges::find(types, type, &QuantizationType::name)->format;
  std::string asked = given.save.format;
  std::string extension;
  for (const OutputFormat& known : output_formats()) {
    if (known.name == format) extension = known.extension;
    if (asked.empty() && !known.extension.empty() && given.output.extension() == known.extension)
      asked = known.name;
  }
  if (!asked.empty() && asked != format) {
    throw Error(
        fmt::format("--type {} is written as {}, not as {}", type, format, asked),
        Hint{extension.empty() ? "name a folder with -o" : "give -o a name that ends in " + extension});
  }
  given.save.format = format;
  if (!given.output.empty()) return;
  given.output = type + extension;  // a dry run needs no -o
  given.save.overwrite = true;
}

}  // namespace

void add_quantize(CommandLine& line) {
  const auto options = std::make_shared<QuantizeOptions>();
  const auto transform = [&given = line.invocation, options](const Invocation&, Written& written) {
    settle_format(given, options->type);
    written.quantization = quantize(open_draft(given), *options);
    return std::move(written.quantization->rewrite);
  };
  CLI::App& app = add_writer(line, "quantize", "Store the matrices in fewer bits, and measure the error",
                             transform, {.operands = {"PATH"}, .in_place = false});
  std::vector<std::string> names;
  for (const QuantizationType& type : quantization_types()) names.push_back(type.name);
  one_of(names, app.add_option("--type", options->type, "For the matrices"))->required();
  add_list(app, "--keep", options->keep, "GLOB", "Leave the weights with matching names as they are");
  add_path(app, "--imatrix", options->importance_matrix, "FILE", "An importance matrix from llama-imatrix");
  app.add_flag("--all", line.invocation.all, "List the error of every tensor, not only the worst");
}

}  // namespace ckpt::cli
