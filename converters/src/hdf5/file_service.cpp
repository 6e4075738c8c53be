#include "hdf5/file_service.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "ckpt/error.h"
#include "hdf5/hdf5_files.h"
#include "hdf5/types.h"
#include "model/storages.h"
#include "model/views.h"
#include "pickle/pickler.h"
#include "support/bytes.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::hdf5 {
namespace {

class ReadOnlyMedium final : public Medium {
 public:
  explicit ReadOnlyMedium(StoragePtr file) : file_(std::move(file)) {}

  std::uint64_t size() const override { return file_->size(); }
  void write(std::uint64_t, std::span<const std::byte>, bool) override {
    throw Error("it is open for reading only");
  }
  void read(std::uint64_t offset, std::span<std::byte> out) override {
    // libhdf5 reads ahead past the end, and expects zeros there.
    const std::size_t there = std::min<std::uint64_t>(out.size(), size() - std::min(offset, size()));
    std::ranges::fill(out.subspan(there), std::byte{0});
    try {
      if (there > 0) file_->read(offset, out.first(there));
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
  }

  /// Some of libhdf5's calls report a failed read as an ordinary answer, such as "no" or a size of 0.
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  StoragePtr file_;
  std::exception_ptr failure_;
};

/// Equal for the links to one object.
std::string identity_of(hid_t object) {
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info{};
  check(H5Oget_info3(object, &info, H5O_INFO_BASIC), "read");
  return {reinterpret_cast<const char*>(&info.token), sizeof info.token};
#else
  H5O_info_t info{};
  check(H5Oget_info2(object, &info, H5O_INFO_BASIC), "read");
  return std::to_string(info.addr);
#endif
}

using Links = std::vector<std::pair<std::string, H5L_type_t>>;

Links links_of(hid_t group) {
  unsigned order = 0;
  check(H5Pget_link_creation_order(Handle(H5Gget_create_plist(group), "read"), &order), "read");
  Links links;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* out) -> herr_t {
    Sandbox::report_progress();
    static_cast<Links*>(out)->emplace_back(name, link->type);
    return static_cast<Links*>(out)->size() > max_tensor_names ? 1 : 0;
  };
  check(H5Literate(group, order != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr, collect,
                   &links),
        "read");
  check_tensor_names(links.size());
  return links;
}

[[noreturn]] void refuse_external(const std::string& path, std::string_view how) {
  throw Error(
      fmt::format("{} {}, and ckpt reads no file but the one it is given; merge them with h5repack or h5copy",
                  path, how));
}

class FileService final : public Service {
 public:
  explicit FileService(StoragePtr file) : medium_(std::move(file)), links_(H5Pcreate(H5P_DATASET_ACCESS)) {
    const Handle access = access_through(medium_);
    register_lzf_filter();
    // A soft link could lead through an external one.
    check(H5Pset_elink_cb(
        links_,
        [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) -> herr_t {
          return -1;
        },
        nullptr));
    file_ = Handle(H5Fopen("checkpoint", H5F_ACC_RDONLY, access), "open");
  }

  std::string answer(std::string_view request) override {
    if (!request.empty()) return read(load<ReadRequest>(request.data()));
    const Value root = describe(Handle(H5Oopen(file_, "/", links_), "read"), "", 1);
    medium_.rethrow_failure();
    Dict metadata = std::move(root_attributes_);
    if (!attributes_.entries.empty()) metadata.set(attributes_key, std::move(attributes_));
    return read_all(
        *Pickler({}).dump(make_tuple({root, std::move(metadata), make_list(std::move(skipped_))})));
  }

 private:
  /// None for what is skipped.
  Value describe(const Handle& object, const std::string& path, std::size_t depth) {
    Sandbox::report_progress();
    check_nesting(depth);
    const auto [known, is_new] = described_.try_emplace(identity_of(object));
    Value& value = known->second;
    if (!is_new || H5Iget_type(object) == H5I_DATATYPE) return value;
    Dict attributes = attributes_of(object, path);
    const bool is_dataset = H5Iget_type(object) == H5I_DATASET;
    if (is_dataset) value = describe_dataset(object, path, attributes);
    if (!attributes.entries.empty()) {
      if (path.empty()) {
        root_attributes_ = std::move(attributes);
      } else {
        attributes_.entries.emplace_back(path.substr(1), std::move(attributes));
      }
    }
    if (is_dataset) return value;

    value = Dict();
    for (const auto& [name, kind] : links_of(object)) {
      const std::string child_path = path + '/' + name;
      if (kind != H5L_TYPE_HARD && kind != H5L_TYPE_SOFT) refuse_external(child_path, "is an external link");
      if (kind == H5L_TYPE_SOFT && H5Oexists_by_name(object, name.c_str(), links_) <= 0) {
        skipped_.emplace_back(child_path + " (a link to nothing)");
        continue;
      }
      const Value child =
          describe(Handle(H5Oopen(object, name.c_str(), links_), "read"), child_path, depth + 1);
      if (!child.is_none()) value.dict()->entries.emplace_back(name, child);
    }
    return value;
  }

  Dict attributes_of(hid_t object, const std::string& path) {
    std::vector<std::string> names;
    const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* out) -> herr_t {
      static_cast<std::vector<std::string>*>(out)->emplace_back(name);
      return 0;
    };
    check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names), "read");
    Dict attributes;
    for (const std::string& name : names) {
      Sandbox::report_progress();
      if (auto value = read_attribute(Handle(H5Aopen(object, name.c_str(), H5P_DEFAULT), "read"))) {
        attributes.entries.emplace_back(name, std::move(*value));
      } else {
        skipped_.emplace_back(fmt::format("the attribute {} of {}", name, path.empty() ? "/" : path));
      }
    }
    return attributes;
  }

  Value describe_dataset(hid_t dataset, const std::string& path, Dict& attributes) {
    const Handle creation(H5Dget_create_plist(dataset), "read");
    if (H5Pget_external_count(creation) > 0) refuse_external(path, "uses external storage");
    if (H5Pget_layout(creation) == H5D_VIRTUAL) refuse_external(path, "is a virtual dataset");
    const Handle stored_type(H5Dget_type(dataset), "read");
    std::optional<NumpyType> type = recognise(stored_type);
    const H5T_class_t kind = H5Tget_class(stored_type);
    // Keras stores bfloat16 as two opaque bytes, and names the type in an attribute.
    if (const Value* named = attributes.find("dtype");
        kind == H5T_OPAQUE && H5Tget_size(stored_type) == 2 && named && named->text() == "bfloat16") {
      type = NumpyType{DType::bfloat16};
      attributes.erase("dtype");
    }
    if (!type && (kind == H5T_OPAQUE || kind == H5T_FLOAT) && contains(path, "/vars/")) {
      throw Error(fmt::format("the variable {} is of a {}-byte type that the file does not name", path,
                              H5Tget_size(stored_type)),
                  Hint{"cast it to float32 or bfloat16 in Keras, and save it again"});
    }
    if (!type) {
      skipped_.emplace_back(path + " (it holds no numbers)");
      return {};
    }
    const Shape shape = shape_of(Handle(H5Dget_space(dataset), "read"));
    const std::uint64_t stored_size = H5Dget_storage_size(dataset);
    if (stored_size == 0 && H5Eget_num(H5E_DEFAULT) > 0) fail("read " + path + " in");
    const haddr_t offset =
        H5Pget_layout(creation) == H5D_CONTIGUOUS && stored_size > 0 ? H5Dget_offset(dataset) : HADDR_UNDEF;
    paths_.push_back(path);
    return Pickler::persistent(make_tuple({paths_.size() - 1, name_of(type->dtype), type->big_endian,
                                           make_tuple({shape.begin(), shape.end()}),
                                           offset == HADDR_UNDEF ? Value() : Value(offset), stored_size}));
  }

  /// Keeps the last few open, with their caches of decompressed chunks.
  hid_t open_dataset(std::uint64_t number) {
    const auto known = std::ranges::find(open_, number, &std::pair<std::uint64_t, Handle>::first);
    if (known != open_.end()) return known->second;
    constexpr std::size_t most_open = 3;
    if (open_.size() == most_open) open_.pop_back();

    // A chunk that does not fit the cache would be decompressed again for every block that is read from it.
    const std::string& path = paths_.at(number);
    std::size_t cache_bytes = std::size_t{16} << 20;
    {
      const Handle plain(H5Dopen2(file_, path.c_str(), links_), "read");
      std::array<hsize_t, H5S_MAX_RANK> chunk{};
      const int rank = H5Pget_chunk(Handle(H5Dget_create_plist(plain), "read"), H5S_MAX_RANK, chunk.data());
      const std::uint64_t elements = element_count({chunk.begin(), chunk.begin() + std::max(rank, 0)});
      cache_bytes =
          std::max(cache_bytes, checked_multiply(elements, H5Tget_size(Handle(H5Dget_type(plain), "read"))));
    }
    const Handle access(H5Pcopy(links_));
    check(H5Pset_chunk_cache(access, 10007, cache_bytes, 1));
    return open_.emplace_front(number, Handle(H5Dopen2(file_, path.c_str(), access), "read")).second;
  }

  /// A row-major range is a few boxes: each the largest that starts where the last one ended.
  std::string read(ReadRequest request) {
    const hid_t dataset = open_dataset(request.dataset);
    const Handle type(H5Dget_type(dataset), "read");
    const Handle space(H5Dget_space(dataset), "read");
    const Shape shape = shape_of(space);
    const Shape strides = row_major_strides(shape);
    std::string bytes(request.count * H5Tget_size(type), '\0');
    for (char* out = bytes.data(); request.count > 0;) {
      std::vector<hsize_t> start(shape.size());
      std::vector<hsize_t> box(shape.begin(), shape.end());
      std::uint64_t taken = 0;
      for (std::size_t axis = 0; axis < shape.size() && taken == 0; ++axis) {
        const std::uint64_t stride = strides[axis];
        start[axis] = request.first / stride % shape[axis];
        const bool takes_whole_steps = request.first % stride == 0 && request.count >= stride;
        box[axis] = takes_whole_steps
                        ? std::min<std::uint64_t>(request.count / stride, shape[axis] - start[axis])
                        : 1;
        if (takes_whole_steps) taken = box[axis] * stride;
      }
      if (!shape.empty())
        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, box.data(), nullptr), "read");
      check(H5Dread(dataset, type, make_space({box.begin(), box.end()}), space, H5P_DEFAULT, out),
            "read " + paths_[request.dataset] + " in");
      taken = std::max<std::uint64_t>(taken, 1);
      out += taken * H5Tget_size(type);
      request.first += taken;
      request.count -= taken;
    }
    return bytes;
  }

  ReadOnlyMedium medium_;
  Handle links_;
  Handle file_;
  std::map<std::string, Value> described_;
  Dict root_attributes_;
  Dict attributes_;
  std::vector<Value> skipped_;
  std::vector<std::string> paths_;
  std::list<std::pair<std::uint64_t, Handle>> open_;
};

}  // namespace

std::unique_ptr<Service> serve_file(StoragePtr file) {
  return std::make_unique<FileService>(std::move(file));
}

}  // namespace ckpt::hdf5
