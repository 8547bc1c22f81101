// What the code interpreters' SDKs call. A cell's output passes through unread.
#include <array>

#include "base/text.hpp"
#include "e2b/http/rpc.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

std::string describe_context(const Context& context) {
  return Object()
      .text("id", context.id)
      .text("language", context.language)
      .text("cwd", context.cwd)
      .str();
}

std::shared_ptr<Context> chosen_context(Guest& guest, const Fields& request) {
  if (!request.has("context_id")) return guest.contexts().usual(request.text("language"));
  if (request.has("language")) refuse("give a context or a language, not both");
  return guest.contexts().find(request.text("context_id"));
}

// A client that leaves, as the SDKs do at a timeout, interrupts its cell.
class Cell {
 public:
  Cell(Exchange& exchange, Helper& kernel) : exchange_(exchange), kernel_(kernel) {}

  void run(const std::string& request) {
    kernel_.send(request);
    for (await_output(); const auto piece = kernel_.receive(); await_output()) pass_on(*piece);
  }

  // Ends a line that was cut short, so that the client can read this one.
  void report_loss(const std::string& why) {
    const std::string line = Object()
                                 .text("type", "error")
                                 .text("name", "KernelDied")
                                 .text("value", cat("the context's state is lost: ", why))
                                 .text("traceback", "")
                                 .str();
    pass_on(cat(is_in_line_ ? "\n" : "", line, '\n'));
  }

  [[nodiscard]] bool has_client() const { return has_client_; }

 private:
  void await_output() {
    if (!has_client_ || kernel_.has_buffered()) return;
    std::array<pollfd, 2> fds{{{kernel_.fd(), POLLIN, 0}, exchange_.departure()}};
    wait_for(fds);
    if (fds[1].revents != 0) interrupt();
  }

  void pass_on(const std::string& piece) try {
    if (has_client_) exchange_.write(piece);
    is_in_line_ = !piece.ends_with('\n');
  } catch (const Hangup&) {
    interrupt();
  }

  void interrupt() {
    has_client_ = false;
    kernel_.end();
  }

  Exchange& exchange_;
  Helper& kernel_;
  bool has_client_ = true;
  bool is_in_line_ = false;
};

}  // namespace

void serve_execute(Exchange& exchange, Guest& guest) {
  const Fields request = Fields::parse(exchange.read_body(kMessageBytes));
  if (!request.has("code")) refuse("'code' is missing");
  const std::string order =
      Object()
          .text("code", request.text("code"))
          .text_map("variables", checked_variables(request.text_map("env_vars")))
          .str();
  const auto context = chosen_context(guest, request);
  context->kernel(exchange.departure());  // while a failure can still be a status
  exchange.begin(200, "application/x-ndjson");
  const auto turn = await_lock(context->turn, exchange.departure());
  const auto kernel = context->kernel(exchange.departure());
  Cell cell(exchange, *kernel);
  try {
    cell.run(order);
  } catch (const std::exception& error) {
    context->reset(kernel.get());
    const std::string limit = kernel->kill();
    if (!guest.alive()) throw;
    cell.report_loss(limit.empty() ? error.what() : limit);
  }
  if (!cell.has_client()) throw Hangup();
  exchange.finish();
}

void serve_contexts(Exchange& exchange, Guest& guest) {
  const std::string body = exchange.read_body(kMessageBytes);
  const auto parts = split(exchange.path(), '/');
  const std::string id(parts.size() > 2 ? parts[2] : "");
  const std::string route = cat(exchange.method(), ' ', exchange.path());
  Contexts& contexts = guest.contexts();
  if (route == "GET /contexts") {
    std::vector<std::string> all;
    for (const auto& context : contexts.all()) all.push_back(describe_context(*context));
    exchange.respond(200, json_array(all));
  } else if (route == "POST /contexts") {
    const Fields request = Fields::parse(body.empty() ? "{}" : body);
    exchange.respond(
        200, describe_context(*contexts.create(request.text("language"), request.text("cwd"),
                                               exchange.departure())));
  } else if (route == cat("DELETE /contexts/", id)) {
    contexts.remove(id);
    exchange.respond(204);
  } else if (route == cat("POST /contexts/", id, "/restart")) {
    const auto context = contexts.find(id);
    context->reset();
    context->kernel(exchange.departure());
    exchange.respond(204);
  } else {
    unsupported(escape(route));
  }
}

}  // namespace sandlock::e2b
