#include "node/native/bindings.hpp"
#include "node/native/values.hpp"

namespace sandlock::node {
namespace {

void expose_opening(Napi::Object exports) {
  // On JavaScript's thread, so that the supervisor has the environment and the folder of this call.
  expose(exports, "launch", [](Info info) {
    auto place =
        std::make_shared<Place>(Sandbox::per_command(policy_of(info[0]), text_of(info[1])));
    place->opening = place->site().open_channel();
    return give_handle(place)(info.Env());
  });
  // That may take as long as an image's pull.
  expose(exports, "whenCreated", [](Info info) {
    const auto place = object_of<Place>(info[0]);
    client::Watches watches;
    place->opening.channel->watch(watches);
    return when_ready(info.Env(), watches, [place] {
      return place->opening.channel->has_answer(place->opening.created) ? nothing : Finish();
    });
  });
  expose(exports, "abandon", [](Info info) {
    object_of<Place>(info[0])->opening.channel->hang_up();
    return nothing(info.Env());
  });
  expose(exports, "accept", [](Info info) {
    return in_pool(info.Env(),
                   [place = object_of<Place>(info[0]), lasts = info[1].ToBoolean().Value()] {
                     if (lasts) {
                       place->site().stay_up(std::move(place->opening));
                     } else {
                       const auto answer = place->opening.channel->answer(place->opening.created);
                       place->created = answer->expect<protocol::reply::Created>();
                     }
                     return nothing;
                   });
  });
  expose(exports, "connect", [](Info info) {
    return in_pool(info.Env(), [name = text_of(info[0])] {
      return give_handle(std::make_shared<Place>(Sandbox::connect(name)));
    });
  });
}

void expose_lasting(Napi::Object exports) {
  expose(exports, "name", [](Info info) {
    return give_text(object_of<Place>(info[0])->sandbox.name())(info.Env());
  });
  expose(exports, "warnings", [](Info info) {
    return give_texts(object_of<Place>(info[0])->sandbox.warnings())(info.Env());
  });
  expose(exports, "inspect", [](Info info) {
    return in_pool(info.Env(), [place = object_of<Place>(info[0])] {
      return give_text(place->sandbox.inspect());
    });
  });
  expose(exports, "allow", [](Info info) {
    return in_pool(info.Env(), [place = object_of<Place>(info[0]), rules = policy_of(info[1])] {
      return give_texts(place->sandbox.allow(rules));
    });
  });
  expose(exports, "revoke", [](Info info) {
    return in_pool(info.Env(), [place = object_of<Place>(info[0]), rules = policy_of(info[1])] {
      return give_texts(place->sandbox.revoke(rules));
    });
  });
  expose(exports, "snapshot", [](Info info) {
    return in_pool(info.Env(), [place = object_of<Place>(info[0]), name = text_of(info[1])] {
      return give_text(place->sandbox.snapshot(name));
    });
  });
  expose(exports, "close", [](Info info) {
    const auto place = object_of<Place>(info[0]);
    place->sandbox.request_close(info[1].ToBoolean(), duration_of(info[2]));
    return when_ready(info.Env(), {{place->sandbox.fd(), POLLIN, 0}}, [place] {
      const Outcome* outcome = place->sandbox.poll();
      return outcome == nullptr ? Finish() : give_result({*outcome});
    });
  });
}

void expose_workspaces(Napi::Object exports) {
  for (const auto& [name, act] : {std::pair{"commitWorkspace", &commit_workspace},
                                  std::pair{"discardWorkspace", &discard_workspace}}) {
    expose(exports, name, [act = act](Info info) {
      return in_pool(info.Env(), [act, workspace = text_of(info[0])] {
        act(workspace);
        return nothing;
      });
    });
  }
}

}  // namespace

void expose_sandboxes(Napi::Object exports) {
  expose_opening(exports);
  expose_lasting(exports);
  expose_workspaces(exports);
}

}  // namespace sandlock::node
