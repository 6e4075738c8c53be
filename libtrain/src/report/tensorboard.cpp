#include "report/tensorboard.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <chrono>

#include "ckpt/error.h"

// An event file is a run of TFRecords, each holding one tensorflow.Event in protobuf's wire format.

namespace ckpt::train {
namespace {

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(int number, std::int64_t value) { return varint(number << 3 | 0) + varint(value); }
std::string field(int number, double value) { return varint(number << 3 | 1) + bytes_of(value); }
std::string field(int number, const std::string& value) {
  return varint(number << 3 | 2) + varint(value.size()) + value;
}
std::string field(int number, float value) { return varint(number << 3 | 5) + bytes_of(value); }

/// `bytes`, followed by their masked CRC-32C.
std::string checksummed(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xa282ead8);
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

TensorboardWriter::TensorboardWriter(const std::filesystem::path& folder)
    : path_(folder / fmt::format("events.out.tfevents.{:.0f}.ckpt.{}", wall_time(), getpid())) {
  create_directories(folder);
  file_.open(path_, std::ios::binary | std::ios::app);
  write_event(0, field(3, std::string("brain.Event:2")));
}

void TensorboardWriter::write(std::int64_t step, const Metrics& metrics) {
  std::string summary;
  for (const auto& [name, value] : metrics)
    summary += field(1, field(1, name) + field(2, static_cast<float>(value)));
  write_event(step, field(5, summary));
}

void TensorboardWriter::write_event(std::int64_t step, const std::string& content) {
  const std::string event = field(1, wall_time()) + field(2, step) + content;
  file_ << checksummed(bytes_of<std::uint64_t>(event.size())) << checksummed(event) << std::flush;
  if (!file_) throw Error(path_, "cannot write to it");
}

}  // namespace ckpt::train
