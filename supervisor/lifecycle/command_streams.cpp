#include "supervisor/lifecycle/command_streams.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::Stream;

// The view's own, whose mount may be what keeps its mode from being changed.
Fd open_null(int root) {
  Fd null = open_inside(root, "/dev/null", O_RDWR | O_NONBLOCK | O_NOCTTY);
  if (!is_null_device(null.get())) null = open_path("/dev/null", O_RDWR);
  check(null.get(), "open /dev/null");
  return null;
}

bool is_named_file(const struct stat& info) {
  return S_ISREG(info.st_mode) && info.st_nlink > 0;
}

}  // namespace

Collector::Sink CommandStreams::to_log() const {
  return [&sandbox = sandbox_](std::string_view data) { sandbox.log_output(data); };
}

std::array<Fd, 3> CommandStreams::open_pty(const protocol::SpawnRequest& request) {
  pty_is_logged_ = request.main && sandbox_.detached();
  const int root = sandbox_.plan().privacy.own_terminals ? sandbox_.init().root() : -1;
  pty_ = std::make_unique<Pty>(sandbox_.loop(), root, *request.tty, request.main,
                               pty_is_logged_ ? to_log() : nullptr);
  owner_fds_.push_back(pty_->add_viewer(/*owner=*/true));
  owner_fds_.push_back(duplicate(pty_->master()));
  return {duplicate(pty_->slave()), duplicate(pty_->slave()), duplicate(pty_->slave())};
}

// A descriptor of the client's, made fit for the sandbox's view.
Fd CommandStreams::admit(Fd stream, size_t number) {
  const plan::Plan& plan = sandbox_.plan();
  const int root = sandbox_.init().root();
  if (root < 0) return stream;
  if (is_null_device(stream.get())) return open_null(root);
  struct stat info{};
  check(fstat(stream.get(), &info), "examine a stream");
  if (S_ISDIR(info.st_mode)) {
    throw PolicyError("a folder cannot be a stream here: it would lead around the sandbox's view");
  }
  if (plan.privacy.places.contains("/dev/pts") && can_be_named(stream.get())) {
    const auto is_it = [&](const NamedTerminal& named) { return named.is(stream.get()); };
    if (std::ranges::none_of(terminals_, is_it)) {
      terminals_.emplace_back(stream.get(), plan.view, root, sandbox_.init().mounts());
    }
    return std::ranges::find_if(terminals_, is_it)->open_like(stream.get());
  }
  const bool unguarded = (plan.filter.traits & confine::kTrapMetadata) == 0;
  return unguarded && is_named_file(info) ? relay(std::move(stream), number) : std::move(stream);
}

// With no broker for chmod, a file of the host's is kept from it behind a pipe.
Fd CommandStreams::relay(Fd file, size_t number) {
  Pipe pipe = make_pipe();
  if (number == STDIN_FILENO) {
    const off_t start = lseek(file.get(), 0, SEEK_CUR);
    feeder_.emplace(sandbox_.loop(), std::move(file), std::move(pipe.write), start);
    relayed_input_ = duplicate(pipe.read.get());
    return std::move(pipe.read);
  }
  relayed_output_ = file_id(file.get());
  capturing_.emplace_back(
      sandbox_.loop(), std::move(pipe.read),
      [this, to = std::make_shared<Fd>(std::move(file))](std::string_view data) {
        if (!write_all(to->get(), data)) write_error_ = errno;
      });
  return std::move(pipe.write);
}

std::array<Fd, 3> CommandStreams::open(const protocol::SpawnRequest& request, std::vector<Fd> fds) {
  if (request.tty) return open_pty(request);
  Loop& loop = sandbox_.loop();
  const int root = sandbox_.init().root();
  auto passed = fds.begin();
  const auto next_passed = [&] {
    if (passed == fds.end()) throw SandboxError("a stream's descriptor was not sent");
    return std::move(*passed++);
  };
  std::array<Fd, 3> streams;
  for (size_t at = 0; at < streams.size(); ++at) {
    const Stream kind = request.streams.at(at);
    Fd& stream = streams.at(at);
    if (kind == Stream::Null) {
      stream = open_null(root);
    } else if (kind == Stream::Descriptor) {
      Fd given = next_passed();
      // One relay keeps output and errors in order.
      const bool is_repeat = file_id(given.get()) == relayed_output_;
      stream = is_repeat ? duplicate(streams.at(at - 1).get()) : admit(std::move(given), at);
    } else if (kind == Stream::Log && request.streams.at(at - 1) == Stream::Log) {
      stream = duplicate(streams.at(at - 1).get());  // one pipe keeps the two in order
    } else if (Pipe pipe = make_pipe(); kind == Stream::Feed) {
      feeder_.emplace(loop, next_passed(), std::move(pipe.write));
      stream = std::move(pipe.read);
    } else if (kind == Stream::Log) {
      logging_.emplace_back(loop, std::move(pipe.read), to_log());
      stream = std::move(pipe.write);
    } else {
      capturing_.emplace_back(loop, std::move(pipe.read),
                              [this, at, limit = request.capture_limit](std::string_view data) {
                                captures_.at(at).append(data, limit);
                              });
      stream = std::move(pipe.write);
    }
  }
  return streams;
}

std::vector<Fd> take_pipes(const protocol::SpawnRequest& request, std::vector<Fd>& fds) {
  if (request.pipes > fds.size()) throw SandboxError("a pipe's descriptor was not sent");
  std::vector<Fd> pipes(request.pipes);
  for (Fd& pipe : pipes) {
    pipe = std::move(fds.back());
    fds.pop_back();
    // One with no name needs none of the care that a stream gets.
    struct statfs system{};
    if (fstatfs(pipe.get(), &system) != 0 || system.f_type != PIPEFS_MAGIC) {
      throw PolicyError("a descriptor beyond the three streams must be a pipe");
    }
  }
  std::ranges::reverse(pipes);
  return pipes;
}

void CommandStreams::hold_log(bool held) {
  for (Collector& collector : logging_) collector.hold(held);
  if (pty_is_logged_) pty_->hold(held);
}

void CommandStreams::finish() {
  for (std::list<Collector>* collectors : {&capturing_, &logging_}) {
    for (Collector& collector : *collectors) sandbox_.discards().add(collector.finish());
    collectors->clear();
  }
  if (feeder_ && relayed_input_) feeder_->advance_file(relayed_input_.get());
  relayed_input_.reset();
  feeder_.reset();
  terminals_.clear();
  if (pty_) pty_->finish();
}

}  // namespace sandlock::supervisor
