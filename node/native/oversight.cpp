// A sandbox's questions and events.
#include "client/event_feed.hpp"
#include "node/native/bindings.hpp"
#include "node/native/values.hpp"

namespace sandlock::node {
namespace {

using client::Approval;
using client::EventFeed;

Finish give_question(Approval::Asked asked) {
  return [asked = std::move(asked)](Napi::Env env) {
    auto fields = Napi::Object::New(env);
    fields.Set("question", asked.question);
    fields.Set("operation", asked.access.operation);
    fields.Set("target", asked.access.target);
    fields.Set("program", asked.access.program);
    fields.Set("pid", asked.access.pid);
    fields.Set("allow", give_texts(asked.access.allow)(env));
    fields.Set("sensitive", asked.access.sensitive);
    return fields;
  };
}

template <class Feed>
Napi::Value open_feed(Info info) {
  return in_pool(info.Env(), [place = object_of<Place>(info[0])] {
    return give_handle(std::make_shared<Feed>(place->dial()));
  });
}

template <class Feed>
Napi::Value close_feed(Info info) {
  object_of<Feed>(info[0])->close();
  return nothing(info.Env());
}

}  // namespace

void expose_oversight(Napi::Object exports) {
  expose(exports, "openQuestions", open_feed<Approval>);
  expose(exports, "closeQuestions", close_feed<Approval>);
  expose(exports, "nextQuestion", [](Info info) {
    const auto approval = object_of<Approval>(info[0]);
    return when_ready(info.Env(), {{approval->fd(), POLLIN, 0}}, [approval]() -> Finish {
      try {
        auto asked = approval->try_next();
        return asked ? give_question(std::move(*asked)) : nullptr;
      } catch (const SandboxError&) {
        return nothing;
      }
    });
  });
  expose(exports, "answer", [](Info info) {
    const std::string word = text_of(info[2]);
    Answer answer = Answer::No;
    if (word == "once") answer = Answer::Once;
    if (word == "sandbox") answer = Answer::Sandbox;
    object_of<Approval>(info[0])->answer(info[1].ToNumber().Int64Value(), answer);
    return nothing(info.Env());
  });

  expose(exports, "openEvents", open_feed<EventFeed>);
  expose(exports, "closeEvents", close_feed<EventFeed>);
  expose(exports, "nextEvents", [](Info info) {
    const auto feed = object_of<EventFeed>(info[0]);
    return when_ready(info.Env(), {{feed->fd(), POLLIN, 0}}, [feed] {
      auto lines = feed->poll();
      return lines ? give_text(std::move(*lines)) : nullptr;
    });
  });
}

}  // namespace sandlock::node
