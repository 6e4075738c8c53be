#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// Finished HTML. All other strings are text, and reach a page only through escaped().
struct Markup {
  std::string html;
};

/// Safe in an element and in a quoted attribute. Pages get passed on, so credentials are blanked too.
std::string escaped(std::string_view text);
/// Four significant digits, or nothing.
std::string number_text(std::optional<double> number);

class Page {
 public:
  using Row = std::vector<std::string>;

  explicit Page(std::string_view title);

  void add_heading(std::string_view text);
  void add_paragraph(std::string_view text);
  void add_warning(std::string_view text);
  void add(const Markup& figure);
  /// One `<` or `>` for each column. A long table is cut short, and says so. An empty one is left out.
  void add_table(std::string_view alignment, const Row& header, const std::vector<Row>& rows);

  std::string finish() &&;

 private:
  std::string html_;
};

}  // namespace ckpt
