#include "e2b/guest/contexts.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "e2b/http/exchange.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostContexts = 32;
// So that `ps` shows one short line.
constexpr const char* kBridgeVariable = "SANDLOCK_KERNEL_BRIDGE";

std::string known_language(const std::string& given) {
  std::string name = lower(given);
  if (name.empty()) return "python";
  if (name == "js") return "javascript";
  if (name == "python" || name == "bash" || name == "javascript") return name;
  unsupported(cat("the language ", quote(given), "; it runs python, bash and javascript"));
}

[[noreturn]] void refuse_without_kernel(const GuestPlan& plan, const std::string& cause) {
  const char* cure = plan.layout == Layout::Folder
                         ? "`sandlock serve --prepare` needs user namespaces, so install the "
                           "kernel on this host itself (for Python: `pip install ipykernel`)"
                         : "run `sandlock serve --prepare`, and create a new sandbox from the "
                           "template 'code-interpreter-v1'";
  refuse(cat(cause, "; ", cure));
}

}  // namespace

Context::Context(const Sandbox& sandbox, const GuestPlan& plan, std::string its_language,
                 std::string its_cwd)
    : id(random_hex(16)),
      language(std::move(its_language)),
      cwd(std::move(its_cwd)),
      sandbox_(sandbox),
      plan_(plan) {}

std::shared_ptr<Helper> Context::start() const {
  // In "/", so that no file of the user's is taken for a module.
  Command command{
      .argv = {"python3", "-c", cat("import os; exec(os.environ.pop('", kBridgeVariable, "'))"),
               language, cwd},
      .cwd = "/"};
  for (const auto& [name, value] : plan_.variables) command.env.push_back(cat(name, '=', value));
  command.env.push_back(cat(kBridgeVariable, '=', kernel_bridge()));
  try {
    return std::make_shared<Helper>(sandbox_, std::move(command), "the kernel");
  } catch (const Failure& failure) {
    refuse_without_kernel(plan_, failure.what());
  }
}

// If the client leaves, the next one goes on waiting.
void Context::await_start(Helper& bridge, pollfd client) {
  std::array<pollfd, 2> fds{{{bridge.fd(), POLLIN, 0}, client}};
  wait_for(fds);
  if (fds[0].revents == 0) throw Hangup();
  try {
    bridge.answer();
  } catch (const std::exception&) {
    reset(&bridge);
    const Failure failure = current_failure();
    if (failure.code() == Code::NotFound) refuse_without_kernel(plan_, failure.what());
    throw;
  }
}

std::shared_ptr<Helper> Context::kernel(pollfd client) {
  const auto starting = await_lock(starting_, client);
  std::unique_lock lock(mutex_);
  if (is_closed_) throw Failure(Code::NotFound, "the context has been removed");
  if (!kernel_) kernel_ = start();
  std::shared_ptr<Helper> bridge = kernel_;
  if (is_up_) return bridge;
  lock.unlock();
  await_start(*bridge, client);
  lock.lock();
  is_up_ = bridge == kernel_;
  return bridge;
}

void Context::reset(const Helper* only) {
  std::unique_lock lock(mutex_);
  if (!kernel_ || (only != nullptr && only != kernel_.get())) return;
  const std::shared_ptr<Helper> old = std::exchange(kernel_, nullptr);
  is_up_ = false;
  lock.unlock();
  old->kill();
}

void Context::close() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  reset();
}

std::shared_ptr<Context> Contexts::add(const std::string& language, const std::string& cwd,
                                       bool is_usual) {
  const std::string name = known_language(language);
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (is_usual && entry.is_usual && entry.context->language == name) return entry.context;
  }
  if (!is_usual && std::ranges::count(entries_, false, &Entry::is_usual) == kMostContexts) {
    throw Failure(Code::ResourceExhausted,
                  cat("a sandbox has at most ", kMostContexts, " contexts; remove one first"));
  }
  entries_.push_back(
      {std::make_shared<Context>(sandbox_, plan_, name, plan_.places.resolve(cwd)), is_usual});
  return entries_.back().context;
}

std::shared_ptr<Context> Contexts::usual(const std::string& language) {
  return add(language, "", /*is_usual=*/true);
}

std::shared_ptr<Context> Contexts::create(const std::string& language, const std::string& cwd,
                                          pollfd client) {
  auto context = add(language, cwd, /*is_usual=*/false);
  try {
    context->kernel(client);
  } catch (const std::exception&) {
    remove(context->id);
    throw;
  }
  return context;
}

std::shared_ptr<Context> Contexts::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.context->id == id) return entry.context;
  }
  throw Failure(Code::NotFound, cat("context ", quote(id), " was not found"));
}

void Contexts::remove(const std::string& id) {
  const auto context = find(id);
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [&](const Entry& entry) { return entry.context == context; });
  }
  context->close();
}

std::vector<std::shared_ptr<Context>> Contexts::all() {
  usual("");  // E2B's has it from the start
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Context>> contexts(entries_.size());
  std::ranges::transform(entries_, contexts.begin(), &Entry::context);
  return contexts;
}

}  // namespace sandlock::e2b
