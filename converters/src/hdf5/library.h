#pragma once

// libhdf5's C interface, made safe to use from C++.

#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "ckpt/tensor.h"
#include "hdf5/imports.h"

namespace ckpt::hdf5 {

/// Loads libhdf5, which may have been built without thread safety. Hold this around all use of it, and across
/// fork().
std::unique_lock<std::mutex> lock_library();

/// Throws, with the cause that libhdf5 gives.
[[noreturn]] void fail(std::string_view action);

template <typename Status>
Status check(Status status, std::string_view action = "use") {
  if (status < 0) fail(action);
  return status;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id, std::string_view action = "use") : id_(check(id, action)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }

 private:
  hid_t id_ = -1;
};

Handle make_space(const Shape& shape);
Shape shape_of(hid_t space);

/// The bytes of a file, as libhdf5 reads and writes them. They may throw.
class Medium {
 public:
  virtual ~Medium() = default;
  virtual std::uint64_t size() const = 0;
  virtual void read(std::uint64_t offset, std::span<std::byte> out) = 0;
  virtual void write(std::uint64_t offset, std::span<const std::byte> bytes, bool is_raw_data) = 0;

  /// Where libhdf5 takes the file to end.
  std::uint64_t allocated = 0;
};

/// File access through `medium`, which must outlive the file. libhdf5 then opens no path at all.
Handle access_through(Medium& medium);

/// Lets libhdf5 read the LZF compression that h5py offers.
void register_lzf_filter();

}  // namespace ckpt::hdf5
