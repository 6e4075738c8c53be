#include "numpy/numpy_files.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "container/flat_weights.h"
#include "container/parts.h"
#include "io/read_ahead.h"
#include "io/zip_reader.h"
#include "io/zip_writer.h"
#include "model/literal.h"
#include "model/numpy.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// Null for an array of text, objects or records, whose type is then in `description`.
std::optional<Tensor> read_array(Cursor& cursor, std::string& description) {
  if (cursor.read_string(magic.size()) != magic) throw Error("an array lacks the .npy signature");
  const auto major = cursor.read<std::uint8_t>();
  cursor.skip(1);
  if (major < 1 || major > 3)
    throw Error(fmt::format("it uses .npy version {}, and only 1 to 3 are known", major));
  const std::uint64_t length = major == 1 ? cursor.read<std::uint16_t>() : cursor.read<std::uint32_t>();
  if (length > 1 << 20) throw Error("an array's header is longer than 1 MiB; the file is damaged");
  // Python 2 wrote long integers as `3L`.
  const Value header =
      parse_literal(replace_all(replace_all(cursor.read_string(length), "L,", ","), "L)", ")"));

  description = repr(header["descr"], 60);
  const std::optional<NumpyType> type = numpy_type(header["descr"].text().value_or(""));
  if (!type) return std::nullopt;
  Shape shape = shape_from(header["shape"]);
  const std::uint64_t size = checked_multiply(element_count(shape), size_of(type->dtype));
  if (size > cursor.remaining()) {
    throw Truncated(fmt::format("truncated: {} of an array's {} are intact; copy it again",
                                format_count(cursor.remaining()), format_count(size, "byte")));
  }
  return numpy_tensor(*type, std::move(shape), header["fortran_order"].boolean() == true, cursor.take(size));
}

StoragePtr array_header(const Tensor& tensor) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}",
                                 numpy_description(tensor.dtype).value(),
                                 repr(make_tuple({tensor.shape.begin(), tensor.shape.end()}), 2000));
  constexpr std::size_t prefix = 10;
  text.resize((prefix + text.size() + 64) / 64 * 64 - prefix - 1, ' ');
  std::string header = std::string(magic) + '\1' + '\0';
  append(header, static_cast<std::uint16_t>(text.size() + 1));
  return make_storage(header + text + '\n');
}

}  // namespace

bool is_npy(const Candidate& candidate) { return candidate.head.starts_with(magic); }

Checkpoint read_npy(const Candidate& candidate, const ReadOptions&) {
  Checkpoint checkpoint = checkpoint_from(*candidate.file, "npy");
  Cursor cursor(candidate.file);
  // Each `numpy.save` to an open file adds an array.
  std::vector<Value> arrays;
  std::uint64_t end = 0;
  do {
    std::string description;
    std::optional<Tensor> tensor = read_array(cursor, description);
    if (!tensor && arrays.empty())
      throw Error("its array has the type " + description + ", which holds no numbers");
    if (!tensor) break;
    arrays.emplace_back(std::move(*tensor));
    check_tensor_names(arrays.size());
    end = cursor.position();
  } while (peek(*candidate.file, end, magic.size()) == magic);
  if (const std::uint64_t rest = candidate.file->size() - end; rest > 0)
    checkpoint.source.warnings.push_back(
        coded("unread", "left out: " + format_count(rest, "byte") + " after its arrays of numbers"));
  checkpoint.root = arrays.size() == 1 ? arrays.front() : make_list(std::move(arrays));
  return checkpoint;
}

bool is_npz(const Candidate& candidate) { return first_zip_name(candidate.head).ends_with(".npy"); }

Checkpoint read_npz(const Candidate& candidate, const ReadOptions& options) {
  const ZipArchive archive(candidate.file, read_whole_zip_directory(candidate.file), options);
  check_tensor_names(archive.entries().size());
  Checkpoint checkpoint = checkpoint_from(*candidate.file, "npz");
  Dict arrays;
  std::vector<std::string> skipped;
  for (const ZipEntry& entry : archive.entries()) {
    std::string description = "no array";
    std::optional<Tensor> tensor;
    if (entry.name.ends_with(".npy")) {
      Cursor cursor(archive.open(entry));
      tensor = read_array(cursor, description);
    }
    if (tensor) {
      arrays.entries.emplace_back(entry.name.substr(0, entry.name.size() - 4), std::move(*tensor));
    } else {
      skipped.push_back(fmt::format("{} ({})", entry.name, description));
    }
  }
  if (!skipped.empty())
    checkpoint.source.warnings.push_back(
        coded("unread", "left out, since they hold no numbers: " + list_some(skipped)));
  checkpoint.root = make_ordered_dict(std::move(arrays));
  return checkpoint;
}

std::uint64_t write_npz(WriteJob& job) {
  const std::vector<FlatWeight> weights = flatten_weights(job.draft, "npz");
  warn_of_lost_metadata(job);
  std::vector<ZipMember> members;
  std::vector<std::string> widened;
  std::uint64_t unwidened_bytes = 0;
  std::uint64_t bytes = 0;
  for (const auto& [name, original] : weights) {
    if (valid_utf8(name) != name || name.find('\0') != name.npos) {
      throw Error(fmt::format("the name {} is no text that a zip can hold", printable(name)),
                  Hint{"rename it with `ckpt edit`"});
    }
    if (!stays_inside(name)) {
      throw Error(
          fmt::format("the name {} would lead out of the folder that the archive is unzipped into; rename it "
                      "with `ckpt edit`",
                      name));
    }
    const bool is_known = numpy_description(original.dtype).has_value();
    if (!is_known && !is_floating(original.dtype)) {
      throw Error(
          fmt::format("{} is {}, which NumPy lacks; use torch or hdf5", name, name_of(original.dtype)));
    }
    if (!is_known) widened.push_back(name);
    const Tensor tensor = is_known ? original : cast(original, DType::float32);
    members.push_back({name + ".npy", concatenate({array_header(tensor), values_of(tensor)})});
    unwidened_bytes = checked_add(unwidened_bytes, original.byte_count());
    bytes = checked_add(bytes, tensor.byte_count());
  }
  count_copies(job.draft, weights, unwidened_bytes);
  if (job.draft.steps.back().bytes < 0)
    job.draft.warnings.push_back(
        coded("untied", "npz cannot share bytes, so each tied name has its own copy"));
  job.draft.steps.push_back({"dtype", growth(bytes, unwidened_bytes)});
  if (!widened.empty())
    job.draft.warnings.push_back(coded(
        "widened",
        "NumPy lacks bfloat16 and float8, so these are widened exactly to float32: " + list_some(widened)));
  return write_zip(members, job.path, job.file_options(), job.progress);
}

}  // namespace ckpt
