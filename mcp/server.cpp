#include "mcp/server.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/json_shape.hpp"
#include "base/text.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kMostCalls = 32;
constexpr size_t kMostValues = 100'000;

constexpr std::array kHandshakeVersions{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"};
constexpr const char* kStatelessVersion = "2026-07-28";

constexpr int kParseError = -32700;
constexpr int kInvalidRequest = -32600;
constexpr int kNoSuchMethod = -32601;
constexpr int kInvalidParams = -32602;
constexpr int kUnsupportedVersion = -32022;

Json server_info() {
  return {{"name", "sandlock"}, {"version", SANDLOCK_VERSION}};
}

Json capabilities() {
  return {{"tools", Json::object()}};
}

Json agreed_version(const Json& wanted) {
  const auto is_wanted = [&](const char* version) { return wanted == version; };
  return std::ranges::any_of(kHandshakeVersions, is_wanted) ? wanted
                                                            : Json(kHandshakeVersions.back());
}

// Null if there is none.
Json member(const Json& object, const char* key) {
  return object.is_object() && object.contains(key) ? object.at(key) : Json();
}

Json not_to_be_cached(Json result) {
  result.update({{"cacheScope", "private"}, {"ttlMs", 0}});
  return result;
}

Json result_of(const Reply& reply) {
  return {{"content", Json::array({{{"type", "text"}, {"text", reply.text}}})},
          {"isError", reply.is_error}};
}

}  // namespace

Server::~Server() {
  for (Running& call : running_) call.thread.request_stop();
}

void Server::take_lines(int input) {
  std::string line;
  std::array<char, 65536> buffer;
  for (;;) {
    pollfd ready{input, POLLIN, 0};  // a client may have left it non-blocking
    retry([&] { return poll(&ready, 1, -1); });
    const ssize_t size = retry([&] { return read(input, buffer.data(), buffer.size()); });
    if (size < 0 && errno == EAGAIN) continue;
    if (size <= 0) return take(line);
    const auto pieces = split({buffer.data(), static_cast<size_t>(size)}, '\n');
    for (const std::string_view& piece : pieces) {
      if (line.size() <= kLongestMessage) line += piece;
      if (&piece != &pieces.back()) take(std::exchange(line, {}));
    }
  }
}

void Server::take(std::string_view line) {
  if (trim(line).empty()) return;
  if (line.size() > kLongestMessage) {
    return refuse({}, kInvalidRequest,
                  cat("a message can have ", kLongestMessage, " bytes at most"));
  }
  if (const std::string excess = json_excess(line, kMostValues); !excess.empty()) {
    return refuse({}, kInvalidRequest, "the message " + excess);
  }
  Json message = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (message.is_discarded()) return refuse({}, kParseError, "that is not JSON");
  if (!message.is_object()) return refuse({}, kInvalidRequest, "send one object on each line");

  const Json id = member(message, "id");
  const Json method = member(message, "method");
  if (!id.is_null() && !id.is_string() && !id.is_number()) {
    return refuse({}, kInvalidRequest, "an id is a string or a number");
  }
  if (!method.is_string()) return refuse(id, kInvalidRequest, "the message has no method");
  Json& params = message["params"];
  if (!id.is_null()) return dispatch(id, method, params);
  if (method != "notifications/cancelled") return;
  for (Running& call : running_) {
    if (call.id == member(params, "requestId")) call.thread.request_stop();
  }
}

void Server::dispatch(const Json& id, const std::string& method, Json& params) {
  const Json version = member(member(params, "_meta"), "io.modelcontextprotocol/protocolVersion");
  const bool is_stateless = !version.is_null();
  if (is_stateless && version != kStatelessVersion) {
    return refuse(id, kUnsupportedVersion, "that version of the protocol is not supported",
                  {{"requested", version}, {"supported", {kStatelessVersion}}});
  }
  Json result = Json::object();
  if (method == "tools/call") return call_tool(id, params, is_stateless);
  if (method == "initialize") {
    result = {{"protocolVersion", agreed_version(member(params, "protocolVersion"))},
              {"capabilities", capabilities()},
              {"serverInfo", server_info()},
              {"instructions", instructions_}};
  } else if (method == "server/discover") {
    result = not_to_be_cached({{"supportedVersions", {kStatelessVersion}},
                               {"capabilities", capabilities()},
                               {"instructions", instructions_}});
  } else if (method == "tools/list") {
    for (const Tool& tool : tools_) result["tools"].push_back(tool.describe());
    if (is_stateless) result = not_to_be_cached(std::move(result));
  } else if (method != "ping") {
    return refuse(id, kNoSuchMethod, "there is no such method");
  }
  answer(id, std::move(result), is_stateless);
}

void Server::call_tool(const Json& id, Json& params, bool is_stateless) {
  const Json name = member(params, "name");
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& one) { return name == one.name; });
  if (tool == tools_.end()) return refuse(id, kInvalidParams, "there is no such tool");
  running_.remove_if([](const Running& call) { return call.is_done.load(); });
  if (running_.size() >= kMostCalls) {
    const Reply busy{cat(kMostCalls, " calls are under way; wait for one"), true};
    return answer(id, result_of(busy), is_stateless);
  }
  Running& call = running_.emplace_back(id);
  call.thread =
      std::jthread([this, &call, tool, is_stateless, arguments = std::move(params["arguments"])](
                       const std::stop_token& stop) mutable {
        Reply reply;
        try {
          reply = tool->run({tool->check(std::move(arguments)), stop});
        } catch (const std::exception& error) {
          reply = {error.what(), true};
        }
        call.is_done = true;  // first, since the client may send the next at once
        if (!stop.stop_requested()) answer(call.id, result_of(reply), is_stateless);
      });
}

void Server::answer(const Json& id, Json result, bool is_stateless) {
  if (is_stateless) {
    result["resultType"] = "complete";
    result["_meta"]["io.modelcontextprotocol/serverInfo"] = server_info();
  }
  send({{"id", id}, {"result", std::move(result)}});
}

void Server::refuse(const Json& id, int code, std::string_view message, Json data) {
  Json error{{"code", code}, {"message", message}};
  if (!data.is_null()) error["data"] = std::move(data);
  send({{"id", id}, {"error", std::move(error)}});
}

void Server::send(Json message) {
  message["jsonrpc"] = "2.0";
  const std::string line =
      message.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  const std::scoped_lock lock(send_mutex_);
  send_(line + '\n');
}

}  // namespace sandlock::mcp
