#include "tools/render/html_page.h"

#include "html_sources.h"

namespace cowherd {

std::string html_page(PageKind kind, JsonWriter data) {
  std::string page;
  std::string_view rest = html::kPage;
  const auto fill = [&](std::string_view slot, std::string_view contents) {
    const size_t at = rest.find(slot);
    page.append(rest.substr(0, at)).append(contents);
    rest.remove_prefix(at + slot.size());
  };
  fill("/*STYLE*/", html::kStyle);
  fill("/*DATA*/", data.finish());
  fill("/*SCRIPT*/", kind == PageKind::kReport ? html::kReportScript : html::kCompareScript);
  page += rest;
  return page;
}

void write_table(JsonWriter& json, const Table& table) {
  constexpr std::string_view kKinds[] = {"figure", "word", "name"};
  json.object([&] {
    json.objects("columns", table.columns, [&](const Column& column) {
      json.field("heading", printable(column.heading));
      json.field("kind", kKinds[static_cast<size_t>(column.kind)]);
    });
    json.list("rows", table.rows, [&](const std::vector<std::string>& row) {
      json.array([&] {
        for (const std::string& cell : row) json.value(printable(cell));
      });
    });
  });
}

}  // namespace cowherd
