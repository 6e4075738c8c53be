#include "quantize_report.h"

#include <fmt/format.h>

#include <map>

#include "json_document.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

std::string error_cell(const QuantizationError& error) {
  return fmt::format("{:.2f}%", 100 * error.relative());
}

void print_types(const Quantization& quantization) {
  struct Total {
    std::uint64_t tensors = 0;
    std::uint64_t bytes = 0;
    QuantizationError error;
  };
  std::map<std::string, Total> totals;
  for (const QuantizedTensor& tensor : quantization.tensors) {
    Total& total = totals[tensor.type];
    ++total.tensors;
    total.bytes += tensor.bytes;
    total.error += tensor.error->total().value_or(QuantizationError());
  }
  print_heading("Quantized to " + quantization.type);
  Table table("<>>>", {"type", "tensors", "size", "relative error"});
  for (const auto& [type, total] : totals) {
    table.add({type, format_count(total.tensors), size_cell(total.bytes),
               total.error.values > 0 ? error_cell(total.error) : "-"});
  }
  table.print();
}

Json describe_quantized(const QuantizedTensor& tensor) {
  const std::optional<QuantizationError> error = tensor.error->total();
  // The last digits of a double would depend on the order in which the threads finished.
  return {{"name", text(tensor.name)},
          {"type", tensor.type},
          {"shape", tensor.shape},
          {"bytes", tensor.bytes},
          {"relative_error", error ? number(static_cast<float>(error->relative())) : Json()},
          {"max_error", error ? number(error->max_error) : Json()}};
}

}  // namespace

void print_quantization(const Quantization& quantization, bool all) {
  print_types(quantization);
  if (!quantization.kept.empty())
    print_paragraph(fmt::format("--keep spared {}.", format_count(quantization.kept.size(), "weight")));
  const std::vector<const QuantizedTensor*> measured = quantization.worst_first();
  if (measured.empty()) return;
  print_heading("Worst tensors");
  Table table("<<>>", {"name", "type", "relative error", "largest error"});
  for (const QuantizedTensor* tensor : measured) {
    const QuantizationError error = *tensor->error->total();
    table.add({tensor->name, tensor->type, error_cell(error), number_cell(error.max_error)});
  }
  table.print(all ? measured.size() : 5);
}

void add_quantization(Document& out, const Quantization& quantization) {
  const std::vector<const QuantizedTensor*> measured = quantization.worst_first();
  out.add("type", quantization.type)
      .add_list("quantized", quantization.tensors, describe_quantized)
      .add("worst", measured.empty() ? Json() : describe_quantized(*measured.front()))
      .add_list("kept", quantization.kept, text);
}

}  // namespace ckpt::cli
