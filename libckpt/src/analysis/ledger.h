#pragma once

#include <cstdint>
#include <vector>

#include "layout/inventory.h"

namespace ckpt {

/// Gives every byte of a file to one owner:
///   file = overhead + the storages' stored sizes, and
///   a storage's size = its unreachable bytes + the `bytes` of the names on it.
struct Ledger {
  struct Name {
    /// The bytes that this name is the first to reach. Weights come first, as in Role.
    std::uint64_t bytes = 0;
    /// The first name of the very same view, perhaps this one.
    std::size_t first = 0;
    std::uint32_t storage = 0;
    /// Another view reaches some of its bytes.
    bool overlapped = false;
  };
  struct Stored {
    const Storage* storage = nullptr;
    /// The first name on it.
    std::size_t owner = 0;
    std::uint64_t unreachable = 0;
  };

  /// In the order of the inventory.
  std::vector<Name> names;
  std::vector<Stored> storages;
  std::uint64_t file_bytes = 0;
  std::uint64_t overhead = 0;

  std::uint64_t unreachable() const;
};

Ledger draw_up_ledger(const Inventory& inventory, std::uint64_t file_bytes);

/// Each name's share of the file as stored. A storage counts whole under its owner's section.
std::vector<std::uint64_t> file_shares(const Inventory& inventory, const Ledger& ledger);

}  // namespace ckpt
