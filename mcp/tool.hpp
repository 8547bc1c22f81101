// A tool is declared once. Its schema and the checks of its arguments both come from that.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <stop_token>
#include <string>
#include <vector>

namespace sandlock::mcp {

using Json = nlohmann::json;

struct Parameter {
  enum class Type : std::uint8_t { Text, Texts, Number };

  const char* name;
  Type type;
  const char* help;
  Json otherwise{};  // null if it is required
  int least = 0;     // for a number
  int most = 0;
};

struct Reply {
  std::string text;
  bool is_error = false;
};

struct Call {
  Json arguments;  // checked, with the defaults filled in
  std::stop_token stop;

  [[nodiscard]] std::string text(const char* name) const { return arguments.at(name); }
  [[nodiscard]] int number(const char* name) const { return arguments.at(name); }
};

struct Tool {
  const char* name;
  const char* help;
  std::vector<Parameter> parameters;
  // What it throws is the model's to read.
  std::function<Reply(const Call&)> run;
  bool only_reads = false;

  [[nodiscard]] Json describe() const;
  // Throws PolicyError.
  [[nodiscard]] Json check(Json arguments) const;
};

using Tools = std::vector<Tool>;

}  // namespace sandlock::mcp
