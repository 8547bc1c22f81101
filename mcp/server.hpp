// MCP's JSON-RPC: the handshake of 2024-11-05 to 2025-11-25, and 2026-07-28, which has none.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "mcp/tool.hpp"

namespace sandlock::mcp {

inline constexpr size_t kLongestMessage = 16U << 20U;

class Server {
 public:
  // It gets one whole line at a time.
  using Send = std::function<void(std::string_view)>;

  Server(Tools tools, std::string instructions, Send send)
      : tools_(std::move(tools)), instructions_(std::move(instructions)), send_(std::move(send)) {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Cancels the calls that are under way, and waits for them.
  ~Server();

  // For one thread. Each call of a tool goes on in a thread of its own.
  void take(std::string_view line);
  // Until the end of the input.
  void take_lines(int input);

 private:
  struct Running {
    Json id;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  void dispatch(const Json& id, const std::string& method, Json& params);
  void call_tool(const Json& id, Json& params, bool is_stateless);
  void answer(const Json& id, Json result, bool is_stateless);
  void refuse(const Json& id, int code, std::string_view message, Json data = {});
  void send(Json message);

  Tools tools_;
  std::string instructions_;
  std::mutex send_mutex_;
  Send send_;
  std::list<Running> running_;
};

}  // namespace sandlock::mcp
