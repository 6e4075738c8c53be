#include "report/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace ckpt::train {

std::int64_t resident_bytes() {
  std::int64_t mapped_pages = 0;
  std::int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

std::int64_t usable_host_bytes() {
  std::int64_t usable = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    // Each control group above this one may set a limit too.
    std::filesystem::path folder = "/sys/fs";
    for (const auto& child : std::filesystem::path("cgroup" + line.substr(3))) {
      folder /= child;
      if (std::int64_t limit = 0; std::ifstream(folder / "memory.max") >> limit)
        usable = std::min(usable, limit);
    }
  }
  return usable;
}

}  // namespace ckpt::train
