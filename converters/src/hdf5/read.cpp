#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "hdf5/file_service.h"
#include "hdf5/hdf5_files.h"
#include "hdf5/structure.h"
#include "io/read_ahead.h"
#include "io/tar_reader.h"
#include "io/zip_reader.h"
#include "layout/recognise.h"
#include "model/numpy.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/chunks.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

using hdf5::Sandbox;

constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";

/// A dataset that only libhdf5 can read: chunked, compressed, or never written.
class ServedStorage final : public ElementStorage {
 public:
  ServedStorage(std::shared_ptr<Sandbox> sandbox, StoragePtr file, std::filesystem::path path,
                std::uint64_t dataset, std::uint64_t count, std::size_t element_size,
                std::uint64_t stored_size)
      : ElementStorage(count, element_size),
        sandbox_(std::move(sandbox)),
        file_(std::move(file)),
        path_(std::move(path)),
        dataset_(dataset),
        element_size_(element_size),
        stored_size_(stored_size) {}

  std::uint64_t stored_size() const override { return stored_size_; }
  void verify() const override { file_->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    for_each_block(0, out.size(), chunk_bytes, [&](std::uint64_t done, std::size_t size) {
      std::string request;
      append(request, hdf5::ReadRequest{dataset_, first + done / element_size_, size / element_size_});
      const std::string bytes = blaming(path_, [&] { return sandbox_->ask(request); });
      if (bytes.size() != size) throw Error(path_, "a dataset's size changed while it was being read");
      std::memcpy(out.subspan(done).data(), bytes.data(), size);
    });
  }

  std::shared_ptr<Sandbox> sandbox_;
  StoragePtr file_;
  std::filesystem::path path_;
  std::uint64_t dataset_;
  std::size_t element_size_;
  std::uint64_t stored_size_;
};

/// Makes tensors of the service's descriptions of datasets.
class DatasetDialect final : public TorchDialect {
 public:
  DatasetDialect(std::shared_ptr<Sandbox> sandbox, StoragePtr file, std::filesystem::path path)
      : sandbox_(std::move(sandbox)), file_(std::move(file)), path_(std::move(path)) {}

  Value resolve(const Value& id) override {
    const NumpyType type{dtype_named(id["1"].text().value_or("")).value_or(DType::uint8),
                         id["2"].boolean() == true};
    const Shape shape = shape_from(id["3"]);
    const std::uint64_t count = element_count(shape);
    const std::uint64_t size = checked_multiply(count, size_of(type.dtype));
    const std::uint64_t stored_size = required_integer(id["5"]);
    if (const auto offset = id["4"].integer()) {
      if (checked_add(*offset, size) > file_->size())
        throw Truncated("truncated or damaged: a dataset lies past its end; copy it again");
      return numpy_tensor(type, shape, false, embedded(file_, *offset, size));
    }
    const auto served = [&](std::uint64_t elements) {
      return std::make_shared<ServedStorage>(sandbox_, file_, path_, required_integer(id["0"]), elements,
                                             size_of(type.dtype), stored_size);
    };
    if (stored_size == 0 && count > 0) {
      // Nothing was ever written to it, so it is its fill value over and over.
      Tensor fill = numpy_tensor(type, {}, false, served(1));
      fill.shape = shape;
      fill.strides = Shape(shape.size());
      return fill;
    }
    constexpr std::uint64_t best_ratio = 2000;
    if (stored_size > file_->size() || size / best_ratio > std::max<std::uint64_t>(stored_size, 1 << 20)) {
      throw Error(
          fmt::format("a dataset claims {} bytes and stores {}, so it is damaged or almost all unwritten",
                      size, stored_size));
    }
    return numpy_tensor(type, shape, false, served(count));
  }

 private:
  std::shared_ptr<Sandbox> sandbox_;
  StoragePtr file_;
  std::filesystem::path path_;
};

void read_into(Checkpoint& checkpoint, const StoragePtr& file) {
  const auto sandbox = std::make_shared<Sandbox>(file, hdf5::serve_file);
  DatasetDialect dialect(sandbox, file, checkpoint.source.path);
  Cursor cursor(make_storage(sandbox->ask("")));
  const Value description = unpickle(cursor, dialect, checkpoint);
  checkpoint.source.imports.clear();  // that pickle was our own
  checkpoint.root = description["0"];
  checkpoint.source.metadata = description["1"];

  std::vector<std::string> skipped;
  for_each_member(description["2"], [&](const std::string&, const Value& what) {
    skipped.emplace_back(what.text().value_or(""));
  });
  if (!skipped.empty())
    checkpoint.source.warnings.push_back(coded("unread", "left out: " + list_some(skipped)));
  hdf5::restore_structure(checkpoint);
}

}  // namespace

bool is_hdf5(const Candidate& candidate) {
  if (candidate.head.starts_with(signature)) return true;
  if (!candidate.file || starts_like_zip(candidate.head)) return false;
  // A user block, such as MATLAB's, may come first.
  for (std::uint64_t offset = 512; offset <= 8192 && offset + signature.size() <= candidate.file->size();
       offset *= 2) {
    if (peek(*candidate.file, offset, signature.size()) == signature) return !starts_like_tar(candidate.head);
  }
  return false;
}

Checkpoint read_hdf5(const Candidate& candidate, const ReadOptions&) {
  Checkpoint checkpoint = checkpoint_from(*candidate.file, "hdf5");
  read_into(checkpoint, candidate.file);
  return checkpoint;
}

}  // namespace ckpt
