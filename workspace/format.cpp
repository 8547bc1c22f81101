#include "workspace/format.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "protocol/frame.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::workspace {
namespace {

using protocol::Json;
using protocol::read_byte_list;
using protocol::read_bytes;
using protocol::write_byte_list;
using protocol::write_bytes;

constexpr int kVersion = 1;

[[noreturn]] void throw_damaged() {
  throw SandboxError("its record is damaged");
}

template <class Read>
auto decode(std::string_view text, const Read& read) {
  try {
    const Json json = protocol::parse_json(text);
    if (const int version = json.at("version"); version != kVersion) {
      throw SandboxError(cat("it is stored in format version ", version,
                             " and this sandlock reads ", kVersion,
                             "; use the sandlock that made it"));
    }
    return read(json);
  } catch (const Json::exception&) {
    throw_damaged();
  }
}

Json write_node(const std::optional<Node>& node) {
  if (!node) return nullptr;
  return Json::array({node->mode, node->uid, node->gid, node->inode, node->links, node->size,
                      node->atime, node->mtime, node->ctime});
}

std::optional<Node> read_node(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return Node{json.at(0), json.at(1), json.at(2), json.at(3), json.at(4),
              json.at(5), json.at(6), json.at(7), json.at(8)};
}

bool stays_inside(std::string_view path) {
  return path == "." || std::ranges::none_of(split(path, '/'), [](std::string_view name) {
           return name.empty() || name == "." || name == ".." ||
                  name.find('\0') != std::string_view::npos;
         });
}

}  // namespace

std::string encode_record(const Record& record) {
  return Json{{"version", kVersion},
              {"folder", write_bytes(record.folder)},
              {"folder_inode", record.folder_inode},
              {"layer", write_bytes(record.layer)},
              {"started", record.started},
              {"guards", write_byte_list(record.guards)},
              {"aliases", write_byte_list(record.aliases)},
              {"exceptions", write_byte_list(record.exceptions)}}
      .dump();
}

Record decode_record(std::string_view text) {
  return decode(text, [](const Json& json) {
    Record record{read_bytes(json.at("folder")),
                  json.at("folder_inode"),
                  read_bytes(json.at("layer")),
                  json.at("started"),
                  read_byte_list(json.at("guards")),
                  read_byte_list(json.at("aliases")),
                  read_byte_list(json.value("exceptions", Json::array()))};
    if (!record.folder.starts_with('/') || !record.layer.starts_with('/') ||
        !stays_inside(record.layer.substr(1)) ||
        !base_name(record.layer).starts_with(kLayerPrefix)) {
      throw_damaged();
    }
    return record;
  });
}

std::string encode_plan(const Plan& plan) {
  Json steps = Json::array();
  for (const Step& step : plan.steps) {
    steps.push_back(
        Json::array({write_bytes(step.path), write_node(step.before), write_node(step.after),
                     step.changed, step.contested, write_byte_list(step.attributes)}));
  }
  return Json{{"version", kVersion},
              {"steps", std::move(steps)},
              {"withheld", write_byte_list(plan.withheld)},
              {"stranded", write_byte_list(plan.stranded)}}
      .dump();
}

Plan decode_plan(std::string_view text) {
  return decode(text, [](const Json& json) {
    Plan plan{.withheld = read_byte_list(json.at("withheld")),
              .stranded = read_byte_list(json.at("stranded"))};
    for (const Json& item : json.at("steps")) {
      Step step{read_bytes(item.at(0)),
                read_node(item.at(1)),
                read_node(item.at(2)),
                item.at(3),
                item.at(4),
                read_byte_list(item.at(5))};
      if (!stays_inside(step.path) || (!step.before && !step.after)) throw_damaged();
      plan.steps.push_back(std::move(step));
    }
    return plan;
  });
}

}  // namespace sandlock::workspace
