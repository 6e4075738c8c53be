#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ckpt/progress.h"
#include "ckpt/tensor.h"
#include "io/output_file.h"

namespace ckpt {

/// Bytes, and the place in an output file where they belong.
struct Payload {
  std::uint64_t offset;
  StoragePtr bytes;
};

/// Gives the bytes that go directly before a payload, from its position in the list and its CRC-32.
using PayloadHeader = std::function<std::string(std::size_t, std::uint32_t)>;

/// Reads, converts and writes on all cores, and verifies the checksums of everything that it read.
/// Returns the CRC-32 of each payload.
std::vector<std::uint32_t> write_payloads(const OutputFile& file, std::span<const Payload> payloads,
                                          Progress& progress, const PayloadHeader& header = {});

}  // namespace ckpt
