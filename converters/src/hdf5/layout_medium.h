#pragma once

#include <algorithm>
#include <cstring>
#include <exception>
#include <map>

#include "ckpt/error.h"
#include "hdf5/library.h"
#include "io/output_file.h"

namespace ckpt::hdf5 {

/// Keeps what libhdf5 writes, except for chunks, which go straight to the file.
class LayoutMedium final : public Medium {
 public:
  /// Set while chunks are being written.
  const OutputFile* chunk_sink = nullptr;
  /// Held back from libhdf5, which cannot close a file after a failed write.
  std::exception_ptr failure;

  std::uint64_t size() const override { return pieces_.empty() ? 0 : allocated; }

  void read(std::uint64_t offset, std::span<std::byte> out) override {
    std::ranges::fill(out, std::byte{0});
    for (auto piece = first_reaching(offset); piece != pieces_.end() && piece->first < offset + out.size();
         ++piece) {
      const std::uint64_t from = std::max(offset, piece->first);
      const std::uint64_t to = std::min(offset + out.size(), piece->first + piece->second.size());
      std::memcpy(&out[from - offset], &piece->second[from - piece->first], to - from);
    }
  }

  void write(std::uint64_t offset, std::span<const std::byte> bytes, bool is_raw_data) override {
    forget(offset, offset + bytes.size());
    if (!chunk_sink || !is_raw_data) {
      pieces_[offset].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return;
    }
    try {
      chunk_sink->write(offset, bytes);
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }

  void forget(std::uint64_t begin, std::uint64_t end) {
    for (auto piece = first_reaching(begin); piece != pieces_.end() && piece->first < end;) {
      const std::uint64_t start = piece->first;
      const std::string bytes = std::move(piece->second);
      piece = pieces_.erase(piece);
      if (start < begin) pieces_[start] = bytes.substr(0, begin - start);
      if (start + bytes.size() > end) pieces_[end] = bytes.substr(end - start);
    }
  }

  void flush_to(const OutputFile& file) const {
    for (const auto& [offset, bytes] : pieces_) {
      if (offset < allocated) file.write(offset, std::string_view(bytes).substr(0, allocated - offset));
    }
  }

 private:
  std::map<std::uint64_t, std::string>::iterator first_reaching(std::uint64_t offset) {
    const auto after = pieces_.upper_bound(offset);
    return after != pieces_.begin() && std::prev(after)->first + std::prev(after)->second.size() > offset
               ? std::prev(after)
               : after;
  }

  std::map<std::uint64_t, std::string> pieces_;
};

}  // namespace ckpt::hdf5
