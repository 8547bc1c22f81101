#include "mcp/tool.hpp"

#include <cmath>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::mcp {
namespace {

Json schema_of(const Parameter& parameter) {
  Json schema{{"type", "string"}};
  if (parameter.type == Parameter::Type::Texts) schema = {{"type", "array"}, {"items", schema}};
  if (parameter.type == Parameter::Type::Number) {
    schema = {{"type", "integer"}, {"minimum", parameter.least}, {"maximum", parameter.most}};
  }
  schema["description"] = parameter.help;
  if (!parameter.otherwise.is_null()) schema["default"] = parameter.otherwise;
  return schema;
}

void check_argument(const Parameter& parameter, const Json& value) {
  const auto require = [&](bool fits, const std::string& wanted) {
    if (!fits) throw PolicyError(cat(parameter.name, " must be ", wanted));
  };
  switch (parameter.type) {
    case Parameter::Type::Text:
      return require(value.is_string(), "a string");
    case Parameter::Type::Texts:
      return require(value.is_array() && std::ranges::all_of(value, &Json::is_string),
                     "a list of strings");
    case Parameter::Type::Number: {
      const double number = value.is_number() ? value.get<double>() : NAN;
      return require(
          number >= parameter.least && number <= parameter.most && number == std::floor(number),
          cat("a whole number from ", parameter.least, " to ", parameter.most));
    }
  }
}

}  // namespace

Json Tool::describe() const {
  Json schema{{"type", "object"},
              {"properties", Json::object()},
              {"required", Json::array()},
              {"additionalProperties", false}};
  for (const Parameter& parameter : parameters) {
    schema["properties"][parameter.name] = schema_of(parameter);
    if (parameter.otherwise.is_null()) schema["required"].push_back(parameter.name);
  }
  return {{"name", name},
          {"description", help},
          {"inputSchema", std::move(schema)},
          {"annotations", {{"readOnlyHint", only_reads}}}};
}

Json Tool::check(Json arguments) const {
  if (arguments.is_null()) arguments = Json::object();
  if (!arguments.is_object()) throw PolicyError("the arguments must be an object");
  Json checked = Json::object();
  std::vector<std::string> known;
  for (const Parameter& parameter : parameters) {
    Json& given = arguments[parameter.name];
    if (given.is_null()) given = parameter.otherwise;
    check_argument(parameter, given);
    checked[parameter.name] = std::move(given);
    arguments.erase(known.emplace_back(parameter.name));
  }
  if (!arguments.empty()) throw PolicyError(cat(name, " takes only: ", join(known, ", ")));
  return checked;
}

}  // namespace sandlock::mcp
