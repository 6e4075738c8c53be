#include "io/payloads.h"

#include "support/chunks.h"
#include "support/crc32.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

/// Payloads up to this size are written together with their neighbours.
constexpr std::uint64_t largest_batched = 32 << 10;

/// A chunk of one large payload, or `count` small ones from `item` on.
struct Task : Chunk {
  bool is_batch = false;
  Crc32 checksum;
};

class PayloadWriter {
 public:
  PayloadWriter(const OutputFile& file, std::span<const Payload> payloads, Progress& progress,
                const PayloadHeader& header)
      : file_(file), payloads_(payloads), progress_(progress), header_(header), checksums_(payloads.size()) {}

  std::vector<std::uint32_t> run() && {
    std::vector<Task> tasks = plan();
    parallel_for(tasks.size(), [&](std::size_t index) {
      tasks[index].is_batch ? write_batch(tasks[index]) : write_chunk(tasks[index]);
    });
    for (const Task& task : tasks) {
      if (task.is_batch) continue;
      Crc32 joined{checksums_[task.item]};
      joined.add(task.checksum);
      checksums_[task.item] = joined.value;
    }
    parallel_for(large_.size(), [&](std::size_t index) {
      const std::size_t item = large_[index];
      payloads_[item].bytes->verify();
      const std::string header = header_of(item);
      file_.write(payloads_[item].offset - header.size(), header);
      progress_.advance(0);
    });
    return std::move(checksums_);
  }

 private:
  std::vector<Task> plan() {
    std::vector<Task> tasks;
    std::uint64_t total = 0;
    for (std::size_t item = 0; item < payloads_.size(); ++item) {
      const std::uint64_t size = payloads_[item].bytes->size();
      total += size;
      if (size > largest_batched) {
        large_.push_back(item);
        for_each_block(0, size, chunk_bytes, [&](std::uint64_t first, std::size_t count) {
          tasks.push_back({{item, first, count}});
        });
      } else if (!tasks.empty() && tasks.back().is_batch &&
                 payloads_[item].offset - payloads_[tasks.back().item].offset < Scratch::capacity) {
        ++tasks.back().count;
      } else {
        tasks.push_back({{item, 0, 1}, true});
      }
    }
    progress_.begin("writing", total);
    return tasks;
  }

  std::string header_of(std::size_t item) const { return header_ ? header_(item, checksums_[item]) : ""; }

  void write_chunk(Task& chunk) const {
    const Payload& payload = payloads_[chunk.item];
    const Scratch scratch;
    for_each_block(chunk.first, chunk.count, Scratch::capacity, [&](std::uint64_t first, std::size_t count) {
      payload.bytes->read(first, scratch.bytes(count));
      chunk.checksum.add(scratch.bytes(count));
      file_.write(payload.offset + first, scratch.bytes(count));
      progress_.advance(count);
    });
    if (chunk.count >= block_bytes) file_.start_flush(payload.offset + chunk.first, chunk.count);
  }

  void write_batch(const Task& batch) {
    const Scratch scratch;
    std::string pending;
    std::uint64_t start = 0;
    std::uint64_t done = 0;
    for (std::size_t item = batch.item; item < batch.item + batch.count; ++item) {
      const Payload& payload = payloads_[item];
      const std::span<char> bytes = scratch.as<char>(payload.bytes->size());
      if (!bytes.empty()) payload.bytes->read(0, as_writable_bytes(bytes));
      payload.bytes->verify();
      Crc32 checksum;
      checksum.add(as_bytes(bytes));
      checksums_[item] = checksum.value;
      const std::string header = header_of(item);
      if (start + pending.size() != payload.offset - header.size()) {
        file_.write(start, pending);
        pending.clear();
        start = payload.offset - header.size();
      }
      pending.append(header).append(bytes.data(), bytes.size());
      done += bytes.size();
    }
    file_.write(start, pending);
    progress_.advance(done);
  }

  const OutputFile& file_;
  std::span<const Payload> payloads_;
  Progress& progress_;
  const PayloadHeader& header_;
  std::vector<std::uint32_t> checksums_;
  std::vector<std::size_t> large_;
};

}  // namespace

std::vector<std::uint32_t> write_payloads(const OutputFile& file, std::span<const Payload> payloads,
                                          Progress& progress, const PayloadHeader& header) {
  return PayloadWriter(file, payloads, progress, header).run();
}

}  // namespace ckpt
