#include "client/job.hpp"
#include "node/native/bindings.hpp"
#include "node/native/values.hpp"

namespace sandlock::node {
namespace {

struct Running {
  explicit Running(std::unique_ptr<client::Job> submitted)
      : job(*submitted), process(std::move(submitted)) {}

  client::Job& job;
  Process process;
};

// With copies of its descriptors, since the caller may close those as soon as it has called us.
struct Prepared {
  explicit Prepared(Command given) : command(std::move(given)) {
    for (Stdio* stream : {&command.in, &command.out, &command.err}) {
      if (stream->mode != Stdio::Mode::Descriptor) continue;
      stream->fd = copies.emplace_back(duplicate(stream->fd)).get();
    }
  }

  Command command;
  std::vector<Fd> copies;
};

void expose_life(Napi::Object exports) {
  expose(exports, "prepare", [](Info info) {
    return give_handle(std::make_shared<Prepared>(command_of(info[0])))(info.Env());
  });
  expose(exports, "submit", [](Info info) {
    return in_pool(
        info.Env(), [place = object_of<Place>(info[0]), prepared = object_of<Prepared>(info[1])] {
          const client::Site& site = place->site();
          auto channel =
              site.lasting() ? site.open_channel().channel : std::move(place->opening.channel);
          return give_handle(std::make_shared<Running>(
              client::Job::submit({site, prepared->command}, std::move(channel))));
        });
  });
  expose(exports, "whenStarted", [](Info info) {
    const auto running = object_of<Running>(info[0]);
    client::Watches watches;
    running->job.last().watch(watches);
    return when_ready(info.Env(), watches, [running]() -> Finish {
      if (!running->job.has_started()) return nullptr;
      running->job.await_start({});
      return [pid = running->process.pid()](Napi::Env env) { return Napi::Number::New(env, pid); };
    });
  });
  expose(exports, "whenEnded", [](Info info) {
    const auto running = object_of<Running>(info[0]);
    return when_ready(info.Env(), {{running->process.fd(), POLLIN, 0}}, [running] {
      const Result* result = running->process.poll();
      return result == nullptr ? Finish() : give_result(*result);
    });
  });
  expose(exports, "requestEnd", [](Info info) {
    object_of<Running>(info[0])->process.request_end(duration_of(info[1]));
    return nothing(info.Env());
  });
}

void expose_steering(Napi::Object exports) {
  expose(exports, "take", [](Info info) {
    const auto stream = static_cast<StreamId>(info[1].ToNumber().Int32Value());
    return Napi::Number::New(info.Env(),
                             object_of<Running>(info[0])->process.take(stream).release());
  });
  expose(exports, "signal", [](Info info) {
    const int number = info[1].ToNumber();
    const auto target = info[2].ToBoolean() ? SignalTarget::Foreground : SignalTarget::Group;
    return in_pool(info.Env(), [running = object_of<Running>(info[0]), number, target] {
      running->process.signal(number, target);
      return nothing;
    });
  });
  expose(exports, "resize", [](Info info) {
    const TerminalSize size{info[1].ToNumber(), info[2].ToNumber()};
    return in_pool(info.Env(), [running = object_of<Running>(info[0]), size] {
      running->process.resize(size);
      return nothing;
    });
  });
  expose(exports, "foreground", [](Info info) {
    return in_pool(info.Env(), [running = object_of<Running>(info[0])] {
      return [holder = running->process.foreground()](Napi::Env env) {
        auto fields = Napi::Object::New(env);
        fields.Set("pgid", holder.pgid);
        if (holder.input_waiting) fields.Set("inputWaiting", *holder.input_waiting);
        return fields;
      };
    });
  });
  // Node's own writes to a PTY's master would block.
  expose(exports, "type", [](Info info) {
    const auto running = object_of<Running>(info[0]);
    const auto bytes = info[1].As<Napi::Buffer<char>>();
    const client::Watches watches{{running->process.fd(StreamId::In), POLLOUT, 0},
                                  {running->process.fd(), POLLIN, 0}};
    return when_ready(
        info.Env(), watches,
        [running, data = std::string(bytes.Data(), bytes.Length()), done = size_t{0}]() mutable {
          done += running->process.write(std::string_view(data).substr(done),
                                         std::chrono::milliseconds(0));
          return done == data.size() ? nothing : Finish();
        });
  });
}

}  // namespace

void expose_processes(Napi::Object exports) {
  expose_life(exports);
  expose_steering(exports);
}

}  // namespace sandlock::node
