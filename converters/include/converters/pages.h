#pragma once

// Each result as one HTML page that has no script and fetches nothing. Whatever came from a file stays text.

#include <filesystem>
#include <string>
#include <string_view>

#include "converters/runs.h"

namespace ckpt {

std::string html_page(const Inspection& inspection, std::string_view title);
std::string html_page(const Difference& difference, std::string_view title);
std::string html_page(const DiskUsage& usage, std::string_view title);
std::string html_page(const Timeline& timeline, std::string_view title);

/// Throws if save_page() would refuse the path, which is worth knowing before a long read.
void check_page_destination(const std::filesystem::path& path, bool overwrite);
/// Writes whole or not at all.
void save_page(std::string_view page, const std::filesystem::path& path, bool overwrite);

}  // namespace ckpt
