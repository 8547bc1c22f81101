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

// What needs nothing of the second version is written in the first, which every release reads.
constexpr int kFirstVersion = 1;
constexpr int kVersion = 2;

[[noreturn]] void throw_damaged() {
  throw SandboxError("its record is damaged");
}

template <class Read>
auto decode(std::string_view text, const Read& read) {
  try {
    const Json json = protocol::parse_json(text);
    if (const int version = json.at("version"); version < kFirstVersion || version > kVersion) {
      throw SandboxError(cat("it is stored in format version ", version,
                             " and this sandlock reads up to ", kVersion,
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

Json write_layer(const Layer& layer) {
  Json indexes = Json::array();
  for (const auto& [path, sum] : layer.indexes) indexes.push_back({write_bytes(path), sum});
  return {{"layer", write_bytes(layer.path)},
          {"started", layer.started},
          {"indexes", std::move(indexes)},
          {"has_project", layer.has_project},
          {"has_root", layer.has_root}};
}

Layer read_layer(const Json& json) {
  Layer layer{.path = read_bytes(json.at("layer")),
              .started = json.at("started"),
              .has_project = json.value("has_project", true),
              .has_root = json.value("has_root", false)};
  for (const Json& index : json.value("indexes", Json::array())) {
    layer.indexes[read_bytes(index.at(0))] = index.at(1);
  }
  if (!layer.path.starts_with('/') || !stays_inside(layer.path.substr(1)) ||
      !base_name(layer.path).starts_with(kLayerPrefix)) {
    throw_damaged();
  }
  return layer;
}

Json write_guards(const Guards& guards) {
  return {{"guards", write_byte_list(guards.patterns)},
          {"aliases", write_byte_list(guards.aliases)},
          {"exceptions", write_byte_list(guards.exceptions)}};
}

Guards read_guards(const Json& json) {
  return {read_byte_list(json.at("guards")), read_byte_list(json.at("aliases")),
          read_byte_list(json.value("exceptions", Json::array()))};
}

}  // namespace

std::string encode_record(const Record& record) {
  Json json = write_layer(record.layer);
  json.update({{"version", kFirstVersion},
               {"folder", write_bytes(record.folder)},
               {"folder_inode", record.folder_inode}});
  json.update(write_guards(record.guards.empty() ? Guards() : record.guards.front()));
  for (size_t at = 1; at < record.guards.size(); ++at) {
    json["more_guards"].push_back(write_guards(record.guards[at]));
  }
  if (record.is_snapshot || !record.root.empty() || !record.below.empty() ||
      !record.contested.empty() || record.guards.size() > 1) {
    json.update({{"version", kVersion},
                 {"contested", write_byte_list(record.contested)},
                 {"root", write_bytes(record.root)},
                 {"base", record.base},
                 {"wants_root", record.wants_root},
                 {"snapshot", record.is_snapshot}});
    for (const Layer& layer : record.below) json["below"].push_back(write_layer(layer));
  }
  return json.dump();
}

Record decode_record(std::string_view text) {
  return decode(text, [](const Json& json) {
    Record record{.folder = read_bytes(json.at("folder")),
                  .folder_inode = json.at("folder_inode"),
                  .layer = read_layer(json),
                  .guards = {read_guards(json)},
                  .contested = read_byte_list(json.value("contested", Json::array())),
                  .root = read_bytes(json.value("root", Json(""))),
                  .base = json.value("base", ""),
                  .is_snapshot = json.value("snapshot", false),
                  .wants_root = json.value("wants_root", false)};
    for (const Json& guards : json.value("more_guards", Json::array())) {
      record.guards.push_back(read_guards(guards));
    }
    for (const Json& layer : json.value("below", Json::array())) {
      record.below.push_back(read_layer(layer));
    }
    for (const Side side : {Side::Project, Side::Root}) {
      if (record.lower(side).starts_with('/') != record.layer.has(side)) throw_damaged();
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
  return Json{{"version", plan.too_deep.empty() ? kFirstVersion : kVersion},
              {"too_deep", write_byte_list(plan.too_deep)},
              {"steps", std::move(steps)},
              {"withheld", write_byte_list(plan.withheld)},
              {"stranded", write_byte_list(plan.stranded)}}
      .dump();
}

Plan decode_plan(std::string_view text) {
  return decode(text, [](const Json& json) {
    Plan plan{.withheld = read_byte_list(json.at("withheld")),
              .stranded = read_byte_list(json.at("stranded")),
              .too_deep = read_byte_list(json.value("too_deep", Json::array()))};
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
