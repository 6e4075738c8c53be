#pragma once

#include <vector>

#include "analysis/scan.h"
#include "layout/folder_inventory.h"

namespace ckpt {

/// What `inspect` and `diff` know about one checkpoint. The three lists run in the same order.
struct Survey {
  const Checkpoint& checkpoint;
  Inventory inventory;
  Ledger ledger;
  std::vector<WeightFacts> facts;
  /// The copies in `facts` rest on checksums alone.
  bool quick;

  Survey(const Checkpoint& subject, bool metadata_only, bool exactness, Progress& progress)
      : checkpoint(subject),
        inventory(take_whole_inventory(subject)),
        ledger(draw_up_ledger(inventory, subject.source.bytes)),
        facts(metadata_only
                  ? guess_copies(inventory, ledger)
                  : scan_weights(inventory, ledger, {.duplicates = true, .exactness = exactness}, progress)),
        quick(metadata_only) {}

  std::size_t size() const { return inventory.tensors.size(); }
  const NamedTensor& operator[](std::size_t name) const { return inventory.tensors[name]; }

  /// The first name with these values, be it on the same bytes or on a copy.
  std::size_t original(std::size_t name) const {
    return facts[name].copy_of.value_or(ledger.names[name].first);
  }

  /// The path of the first name on the same bytes, unless that is this name.
  std::string tied_to(std::size_t name) const {
    return ledger.names[name].first == name ? "" : inventory.tensors[ledger.names[name].first].path;
  }

  /// The bytes that the names of this role are the first to reach.
  std::uint64_t bytes_of(Role role) const {
    std::uint64_t total = 0;
    for (std::size_t name = 0; name < size(); ++name)
      total += (*this)[name].role == role ? ledger.names[name].bytes : 0;
    return total;
  }
};

}  // namespace ckpt
