#include <sys/socket.h>

#include "protocol/connection.hpp"
#include "protocol/messages.hpp"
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
  {
    Connection server(std::move(other));
    server.send({{"type", "plain"}});
    server.send({{"type", "file"}}, std::array{make_memfd("test").get()});
    server.send(error_body(PolicyError("why")));
  }
  CHECK(client.receive().fds.empty());
  CHECK(client.receive().fds.size() == 1);
  CHECK(thrown<PolicyError>([&] { throw_if_error(client.receive()); }) == "why");
  CHECK_THROWS_AS(client.receive(), SandboxError);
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
  const SpawnRequest read = read_spawn(write_spawn(request));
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
