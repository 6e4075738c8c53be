#include "analysis/digests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <array>

#include "support/bytes.h"
#include "support/chunks.h"
#include "support/libcrypto.h"

namespace ckpt {
namespace {

constexpr std::size_t sample_bytes = 1024;

template <typename Consume>
void stream(const Tensor& tensor, Progress& progress, Consume consume) {
  const Scratch scratch;
  for_each_block(0, tensor.byte_count(), block_bytes, [&](std::uint64_t first, std::size_t count) {
    tensor.read(first / size_of(tensor.dtype), scratch.bytes(count));
    consume(scratch.bytes(count));
    progress.advance(count);
  });
}

}  // namespace

std::string sha256(const Tensor& tensor, Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const auto check = [](int status) {
    if (status != 1) throw Error("OpenSSL could not compute a SHA-256 hash");
  };
  check(context ? EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) : 0);
  stream(tensor, progress, [&](std::span<std::byte> bytes) {
    check(EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()));
  });
  std::array<unsigned char, 32> digest{};
  check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr));
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::uint64_t sample_hash(const Tensor& tensor) {
  const Scratch scratch;
  const std::uint64_t total = tensor.byte_count();
  const auto sample = scratch.bytes(total <= 4 * sample_bytes ? total : sample_bytes);
  const std::uint64_t last = (total - sample.size()) / size_of(tensor.dtype);
  std::uint64_t hash = 0;
  for (const std::uint64_t first : {std::uint64_t{0}, last / 2, last}) {
    tensor.read(first, sample);
    hash = XXH3_64bits_withSeed(sample.data(), sample.size(), hash);
    if (last == 0) break;
  }
  return hash;
}

std::uint64_t full_hash(const Tensor& tensor, Progress& progress) {
  std::uint64_t hash = 0;
  stream(tensor, progress,
         [&](std::span<std::byte> bytes) { hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash); });
  return hash;
}

std::optional<std::uint32_t> declared_checksum(const Tensor& tensor) {
  const bool is_whole = tensor.is_contiguous() && tensor.byte_count() == tensor.storage->size();
  return is_whole ? tensor.storage->declared_checksum() : std::nullopt;
}

bool is_constant(const Tensor& tensor, Progress& progress) {
  const Scratch scratch;
  const std::size_t size = size_of(tensor.dtype);
  const std::uint64_t count = tensor.element_count();
  // Blocks share their boundary element, and each is compared with itself shifted by one.
  for (std::uint64_t first = 0, step = sample_bytes / size; first + 1 < count; step = block_bytes / size) {
    const auto block = scratch.bytes(std::min(step, count - first) * size);
    tensor.read(first, block);
    if (!same_bytes(block.first(block.size() - size), block.subspan(size))) return false;
    first += step - 1;
    progress.advance(0);
  }
  return true;
}

}  // namespace ckpt
