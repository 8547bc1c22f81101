#include <sys/socket.h>

#include "protocol/connection.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"
#include "support/catch.hpp"

using namespace sandlock;
using namespace sandlock::protocol;

namespace {

bool is_refused(const std::string& bytes) {
  FrameReader reader;
  reader.feed(bytes);
  return !thrown<SandboxError>([&] { reader.next(); }).empty();
}

std::string framed(const std::string& text) {
  return std::string(3, '\0') + static_cast<char>(text.size()) + text;
}

Frame frame_of(const std::string& bytes) {
  FrameReader reader;
  reader.feed(bytes);
  return reader.next().value();
}

void tell(const Fd& socket, const Encoded& frame) {
  REQUIRE(write_all(socket.get(), frame.bytes));
}

}  // namespace

TEST_CASE("frames are cut wherever the bytes are split") {
  FrameReader reader;
  std::string types;
  for (const char byte : encode_frame({{"type", "a"}}, 0) + encode_frame({{"type", "b"}}, 0)) {
    reader.feed({&byte, 1});
    while (const auto frame = reader.next()) types += frame->type();
  }
  CHECK(types == "ab");
}

TEST_CASE("a length is judged unsigned, before the body arrives") {
  CHECK(is_refused("\xff\xff\xff\xff"));
  CHECK(is_refused({"\x01\x00\x00\x01", 4}));
  CHECK_FALSE(is_refused({"\x01\x00\x00\x00", 4}));
}

TEST_CASE("a body needs the version, a type, its descriptors and a sane depth") {
  CHECK_FALSE(is_refused(framed(R"({"v":1,"type":"a"})")));
  for (const char* text : {"", "[]", R"({"type":"a"})", R"({"v":2,"type":"a"})",
                           R"({"v":1,"type":1})", R"({"v":1,"type":"a","fds":1})"}) {
    CHECK(is_refused(framed(text)));
  }
  CHECK(is_refused(
      framed(R"({"v":1,"type":"a","x":)" + std::string(20, '[') + std::string(20, ']') + "}")));
}

TEST_CASE("a connection carries descriptors, errors and the hang-up") {
  auto [one, other] = make_socket_pair(SOCK_STREAM);
  Connection client(std::move(one));
  tell(other, encode_reply(reply::Ok{}, {}));
  send_with_fds(other.get(), encode_frame({{"type", "newer"}}, 1),
                std::array{make_memfd("test").get()});
  tell(other, encode_reply(reply::Error::from(PolicyError("why")), {}));
  other.reset();
  CHECK(client.receive().fds.empty());
  CHECK(client.receive().fds.size() == 1);
  CHECK(thrown<PolicyError>([&] { client.receive().throw_if_error(); }) == "why");
  CHECK_THROWS_AS(client.receive(), SandboxError);
}

TEST_CASE("replies are matched by their ids, or else in order, and events to nothing") {
  auto [one, other] = make_socket_pair(SOCK_STREAM);
  Connection client(std::move(one));
  for (int count = 0; count < 3; ++count) client.send(request::Status{});
  tell(other, encode_reply(reply::Ok{}, 2));
  tell(other, encode_event(reply::State{"paused"}));
  tell(other, encode_reply(reply::Exited{}, {}));  // as the first release sends it
  for (int count = 0; count < 3; ++count) tell(other, encode_reply(reply::Ok{}, {}));
  for (const RequestId expected : std::initializer_list<RequestId>{2, {}, {}, 1, 3, {}}) {
    CHECK(client.receive().answers == expected);
  }
}

TEST_CASE("every message survives the wire") {
  const auto grace = std::chrono::milliseconds(5);
  for (const Request& sent : std::initializer_list<Request>{
           request::Create{{.net_local = true}, "name", true}, request::Attach{WindowSize{3, 4}},
           request::Resize{{5, 6}}, request::Signal{9, SignalTarget::All},
           request::Terminate{grace}, request::Logs{true}, request::Kill{grace, true},
           request::Subscribe{}}) {
    const std::string bytes = encode_request(sent, 7);
    CHECK(encode_request(decode_request(frame_of(bytes)), id_of(frame_of(bytes))) == bytes);
  }
  for (const Reply& sent : std::initializer_list<Reply>{
           reply::Error{true, "why"}, reply::Created{"name", 1, {"\xff"}}, reply::Started{1, 2},
           reply::Foreground{1, false},
           reply::Status{{"name", "paused", 1, 2, {"a"}, "now", true, 3}}, reply::Log{"\xff", 4},
           reply::Exited{{}, {1}, {2}}, reply::Ended{{}, {5}}, reply::State{"ending"}}) {
    const std::string bytes = encode_reply(sent, 7).bytes;
    CHECK(encode_reply(decode_reply(frame_of(bytes)), 7).bytes == bytes);
  }
}

TEST_CASE("a policy survives the wire, and an unknown option does not") {
  const Policy policy{.fs_readable = {"/a", "/\xff"},
                      .on_error = BranchAction::Commit,
                      .net_local = true,
                      .max_memory = (1ULL << 40U) + 1,
                      .cpu_cores = {0, 2},
                      .grace = std::chrono::milliseconds(0)};
  for (const bool complete : {false, true}) {
    CHECK(read_policy(Json::parse(write_policy(policy, complete).dump())) == policy);
  }
  CHECK_THROWS_AS(read_policy({{"newer_limit", 1}}), PolicyError);
}

TEST_CASE("a spawn request and an outcome survive the wire") {
  const SpawnRequest request{.argv = {"\xfe", ""},
                             .streams = {Stream::Feed, Stream::Capture, Stream::Log},
                             .timeout = std::chrono::milliseconds(5),
                             .bound = false};
  const SpawnRequest read =
      std::get<SpawnRequest>(decode_request(frame_of(encode_request(request, {}))));
  CHECK((read.argv == request.argv && read.streams == request.streams));
  CHECK((read.timeout == request.timeout && !read.bound));

  const Outcome outcome{.reason = ExitReason::Timeout,
                        .denials = {{"read", "/\xff", "cat", 2, {"-r", "/\xff"}}},
                        .changes = {{'D', "gone"}}};
  const Outcome back = read_outcome(write_outcome(outcome));
  CHECK(back.reason == ExitReason::Timeout);
  CHECK((back.denials == outcome.denials && back.changes == outcome.changes));
}

TEST_CASE("JSON that is too large is refused, and a fraction is never cast", "[protocol]") {
  CHECK(parse_json(R"([{}, "[[[,,,\"", {}])", 2).size() == 3);
  CHECK_THROWS_AS(parse_json("[{}, {}, {}, {}]", 2), SandboxError);
  CHECK_THROWS_AS(parse_json(std::string(17, '[')), SandboxError);
  CHECK(parse_json("[7]")[0].get<int>() == 7);
  CHECK_THROWS_AS(parse_json("[1e30]")[0].get<int>(), Json::exception);
}
