// libhdf5 only lays the file out, in memory. The tensors' bytes then go to their places as in any other
// format, which makes the write parallel, atomic, and exact in a dry run. Compressed chunks pass through
// libhdf5 on their way, since their sizes decide their places.

#include "ckpt/warning.h"
#include "hdf5/chunk_grid.h"
#include "hdf5/hdf5_files.h"
#include "hdf5/layout_medium.h"
#include "hdf5/structure.h"
#include "hdf5/types.h"
#include "io/payloads.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/storages.h"
#include "rewrite/compact.h"
#include "support/chunks.h"
#include "support/limits.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt::hdf5 {
namespace {

class FileWriter {
 public:
  /// With no `output` it only lays the file out, uncompressed.
  FileWriter(WriteJob& job, const OutputFile* output) : job_(job), output_(output) {}

  std::uint64_t run(const Plan& plan) && {
    {
      const auto lock = lock_library();
      lay_out(plan);
    }
    if (!output_) return medium_.allocated;
    output_->reserve(medium_.allocated);
    medium_.flush_to(*output_);
    write_payloads(*output_, payloads_, job_.progress);
    return medium_.allocated;
  }

 private:
  /// Creation order is kept, and times are not, so that equal input gives equal files.
  static Handle creation_properties(hid_t kind) {
    Handle properties(H5Pcreate(kind));
    check(H5Pset_obj_track_times(properties, false));
    if (kind != H5P_DATASET_CREATE)
      check(H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    return properties;
  }

  void lay_out(const Plan& plan) {
    const Handle access = access_through(medium_);
    // 1.8 is the first version of the format that allows large attributes.
    check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
    const Handle file(H5Fcreate("checkpoint", H5F_ACC_EXCL, creation_properties(H5P_FILE_CREATE), access),
                      "write");
    const Handle links(H5Pcreate(H5P_LINK_CREATE));
    check(H5Pset_char_encoding(links, H5T_CSET_UTF8));
    const Handle group_properties = creation_properties(H5P_GROUP_CREATE);
    for (const std::string& path : plan.groups)
      Handle(H5Gcreate2(file, path.c_str(), links, group_properties, H5P_DEFAULT), "write");

    std::uint64_t total = 0;
    for (const PlannedDataset& dataset : plan.datasets)
      total = checked_add(total, dataset.values.byte_count());
    job_.progress.begin("compressing", job_.options.compression ? total : 0);
    for (const auto& [paths, values] : plan.datasets) {
      const Handle dataset = add_dataset(file, paths.front(), links, values);
      for (const std::string& alias : std::span(paths).subspan(1))
        check(H5Olink(dataset, file, alias.c_str(), links, H5P_DEFAULT), "write");
    }
    add_attributes(file);
    write_attribute(file, structure_attribute, String{String::Kind::bytes, plan.structure});
    write_attribute(file, storages_attribute, String{String::Kind::python2, plan.storages});
    check(H5Fflush(file, H5F_SCOPE_LOCAL), "write");
  }

  Handle add_dataset(hid_t file, const std::string& path, hid_t links, const Tensor& values) {
    // A chunk's index outweighs what a small tensor could save.
    constexpr std::uint64_t smallest_compressed = 8 << 10;
    const bool compressed = output_ && job_.options.compression && values.byte_count() >= smallest_compressed;
    const Handle properties = creation_properties(H5P_DATASET_CREATE);
    check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
    if (compressed) {
      check(H5Pset_chunk(properties, static_cast<int>(values.shape.size()),
                         ChunkGrid(values).chunk_shape().data()));
      check(H5Pset_shuffle(properties));
      check(H5Pset_deflate(properties, *job_.options.compression));
    } else {
      check(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
    }
    // Keras reads a bfloat16 variable only in the form in which it writes one.
    const bool is_opaque = values.dtype == DType::bfloat16 && contains('/' + path, "/vars/");
    const Handle type = is_opaque ? Handle(H5Tcreate(H5T_OPAQUE, 2)) : make_type(values.dtype);
    Handle dataset(
        H5Dcreate2(file, path.c_str(), type, make_space(values.shape), links, properties, H5P_DEFAULT),
        "write");
    if (is_opaque) write_attribute(dataset, "dtype", "bfloat16");
    if (compressed) {
      write_chunks(dataset, values);
    } else if (values.byte_count() > 0) {
      payloads_.push_back({H5Dget_offset(dataset), values_of(values)});
      medium_.forget(payloads_.back().offset, payloads_.back().offset + values.byte_count());
    }
    job_.progress.advance(0);
    return dataset;
  }

  void write_chunks(hid_t dataset, const Tensor& values) {
    const ChunkGrid grid(values);
    std::uint64_t stored = 0;
    constexpr std::size_t batch_size = 16;
    for_each_block(0, grid.count(), batch_size, [&](std::uint64_t first, std::size_t count) {
      std::vector<std::string> batch(count);
      parallel_for(count, [&](std::size_t index) {
        batch[index] = compress_chunk(values, grid, first + index, *job_.options.compression);
        job_.progress.advance(grid.range(first + index).second * size_of(values.dtype));
      });
      medium_.chunk_sink = output_;
      for (std::size_t index = 0; index < count; ++index) {
        check(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, grid.origin(first + index).data(), batch[index].size(),
                             batch[index].data()),
              "write");
        stored += batch[index].size();
      }
      medium_.chunk_sink = nullptr;
      if (medium_.failure) std::rethrow_exception(medium_.failure);
    });
    values.storage->verify();
    job_.draft.steps.push_back({"compression", growth(stored, values.byte_count())});
  }

  /// For other readers, such as Keras. What no attribute can hold still returns with the structure.
  void add_attributes(hid_t file) const {
    const Value& metadata = job_.draft.checkpoint.source.metadata;
    const auto add_all = [](hid_t owner, const Value& attributes) {
      for_each_member(attributes, [&](const std::string& name, const Value& value) {
        if (!name.empty() && !name.starts_with("ckpt_st") && H5Aexists(owner, name.c_str()) == 0)
          write_attribute(owner, name, value);
      });
    };
    add_all(file, metadata);
    for_each_member(metadata[attributes_key], [&](const std::string& path, const Value& attributes) {
      if (const hid_t owner = H5Oopen(file, path.c_str(), H5P_DEFAULT); owner >= 0)
        add_all(Handle(owner), attributes);
    });
  }

  WriteJob& job_;
  const OutputFile* output_;
  LayoutMedium medium_;
  std::vector<Payload> payloads_;
};

}  // namespace
}  // namespace ckpt::hdf5

namespace ckpt {

std::uint64_t write_hdf5(WriteJob& job) {
  const Checkpoint checkpoint = clone(job.draft.checkpoint);
  const DataSize before = data_size(checkpoint.root);
  const hdf5::Plan plan = hdf5::plan_file(checkpoint);
  std::uint64_t values = 0;
  for (const hdf5::PlannedDataset& dataset : plan.datasets)
    values = checked_add(values, dataset.values.byte_count());
  job.draft.steps.push_back({"unreachable", growth(before.reachable, before.plain)});
  job.draft.steps.push_back({"duplicates", growth(values, before.reachable)});

  job.is_estimate = job.options.dry_run && job.options.compression;
  if (job.is_estimate)
    job.draft.warnings.push_back(
        coded("estimate", "a dry run compresses nothing, so its size is an upper estimate"));
  if (job.options.dry_run) return hdf5::FileWriter(job, nullptr).run(plan);
  const WriteOptions options = job.file_options();
  OutputFile output(job.path, options.overwrite, options.replaced_stamp);
  const std::uint64_t size = hdf5::FileWriter(job, &output).run(plan);
  job.progress.begin_sync();
  output.commit();
  return size;
}

}  // namespace ckpt
