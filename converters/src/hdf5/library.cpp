#include "hdf5/library.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::hdf5 {
namespace {

/// libhdf5's view of an open file: its own fields, then ours.
struct DriverFile {
  H5FD_t base;
  Medium* medium;
};

Medium& medium_of(const H5FD_t* file) { return *reinterpret_cast<const DriverFile*>(file)->medium; }

/// What a Medium last threw, which says more than libhdf5 can.
thread_local std::exception_ptr medium_failure;

template <typename Work>
herr_t guarded(Work work) {
  try {
    work();
    return 0;
  } catch (...) {
    medium_failure = std::current_exception();
    return -1;
  }
}

hid_t register_driver() {
  static H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511;  // the last of the numbers that are set aside for unregistered drivers
#endif
  driver.name = "ckpt";
  driver.maxaddr = max_size;
  driver.fc_degree = H5F_CLOSE_STRONG;
  driver.fapl_size = sizeof(Medium*);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    const auto* medium = static_cast<Medium* const*>(H5Pget_driver_info(access));
    return medium ? &(new DriverFile{{}, *medium})->base : nullptr;
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete reinterpret_cast<DriverFile*>(file);
    return 0;
  };
  driver.query = [](const H5FD_t*, unsigned long* flags) -> herr_t {
    *flags = H5FD_FEAT_AGGREGATE_METADATA;
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t { return medium_of(file).allocated; };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t { return medium_of(file).size(); };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
    medium_of(file).allocated = end;
    return 0;
  };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, std::size_t size, void* out) {
    return guarded([&] { medium_of(file).read(offset, {static_cast<std::byte*>(out), size}); });
  };
  driver.write = [](H5FD_t* file, H5FD_mem_t kind, hid_t, haddr_t offset, std::size_t size,
                    const void* bytes) {
    return guarded([&] {
      medium_of(file).write(offset, {static_cast<const std::byte*>(bytes), size}, kind == H5FD_MEM_DRAW);
    });
  };
  return check(H5FDregister(&driver));
}

/// Returns the decoded size, or 0 for damaged input.
std::size_t decode_lzf(std::span<const std::uint8_t> in, std::span<std::uint8_t> out) {
  std::size_t written = 0;
  for (std::size_t at = 0; at < in.size();) {
    const std::size_t control = in[at++];
    const bool is_literal = control < 32;
    std::size_t length = is_literal ? control + 1 : (control >> 5) + 2;
    if (!is_literal && control >> 5 == 7 && at < in.size()) length += in[at++];
    if (length > out.size() - written || (is_literal ? length : 1) > in.size() - at) return 0;
    const std::size_t distance = is_literal ? 0 : ((control & 31) << 8 | in[at++]) + 1;
    if (distance > written) return 0;
    for (; length > 0; --length, ++written) out[written] = is_literal ? in[at++] : out[written - distance];
  }
  return written;
}

std::size_t lzf_filter(unsigned flags, std::size_t count, const unsigned* options, std::size_t size,
                       std::size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || count < 3) return 0;
  const std::size_t chunk_size = options[2];
  auto* const out = static_cast<std::uint8_t*>(H5allocate_memory(chunk_size, false));
  const std::size_t decoded =
      out ? decode_lzf({static_cast<const std::uint8_t*>(*buffer), size}, {out, chunk_size}) : 0;
  H5free_memory(decoded > 0 ? std::exchange(*buffer, out) : out);
  if (decoded > 0) *capacity = chunk_size;
  return decoded;
}

}  // namespace

std::unique_lock<std::mutex> lock_library() {
  libhdf5.load();
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

void fail(std::string_view action) {
  if (medium_failure) std::rethrow_exception(std::exchange(medium_failure, nullptr));
  std::string cause;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    const bool names_filter = error->desc && contains(error->desc, "required filter");
    if (error->desc && (depth == 0 || names_filter)) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  if (contains(cause, "truncated"))
    throw Truncated("truncated: it is shorter than its HDF5 header says (" + cause + "); copy it again");
  throw Error(fmt::format("libhdf5 cannot {} it: {}", action, cause.empty() ? "no reason given" : cause));
}

Handle make_space(const Shape& shape) {
  if (shape.size() > H5S_MAX_RANK) throw Error("a tensor has more than the 32 dimensions that HDF5 allows");
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return Handle(shape.empty() ? H5Screate(H5S_SCALAR)
                              : H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

Shape shape_of(hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(check(H5Sget_simple_extent_ndims(space), "read"));
  check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr), "read");
  return {sizes.begin(), sizes.end()};
}

Handle access_through(Medium& medium) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // or it prints its errors itself
  static const hid_t driver = register_driver();
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  Medium* const pointer = &medium;
  check(H5Pset_driver(access, driver, static_cast<const void*>(&pointer)));
  return access;
}

void register_lzf_filter() {
  static const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, 32000, 0, 1, "lzf", nullptr, nullptr, lzf_filter};
  check(H5Zregister(&filter));
}

}  // namespace ckpt::hdf5
