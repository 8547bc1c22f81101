#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"

using namespace sandlock;

TEST_CASE("escape leaves text alone and disarms the rest") {
  CHECK(escape("plain é 日本") == "plain é 日本");
  CHECK(escape("\x1b[2J\n\x7f") == R"(\x1b[2J\x0a\x7f)");
  CHECK(escape("\xc2\x9b") == R"(\xc2\x9b)");
  CHECK(escape(cat('\xe2', '\x80', '\xae')) == R"(\xe2\x80\xae)");
  CHECK(escape("\xe6\x97") == R"(\xe6\x97)");
}

TEST_CASE("overlong forms, surrogates and stray bytes are not UTF-8") {
  CHECK(is_utf8("\xf0\x9f\x98\x80"));
  for (const char* text :
       {"\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80"}) {
    CHECK_FALSE(is_utf8(text));
  }
}

TEST_CASE("shell_quote gives one word") {
  CHECK(shell_quote("/a/b-c.txt") == "/a/b-c.txt");
  CHECK(shell_quote("") == "''");
  CHECK(shell_quote("it's $x") == R"('it'\''s $x')");
  CHECK(shell_quote("a\n'\\") == R"($'a\x0a\'\\')");
}

TEST_CASE("text is split, trimmed and read as numbers") {
  using Pieces = std::vector<std::string_view>;
  CHECK((split(",a,", ',') == Pieces{"", "a", ""}));
  CHECK((words(" a\t b\n") == Pieces{"a", "b"}));
  CHECK(trim(" \t").empty());
  CHECK(to_number<std::uint8_t>("255") == 255);
  for (const char* text : {"256", "-1", "1 ", "+1", ""}) CHECK(!to_number<std::uint8_t>(text));
}

TEST_CASE("only a near spelling is suggested") {
  const std::vector<std::string> known{"attach", "inspect"};
  CHECK(suggestion("atach", known) == "; did you mean 'attach'?");
  CHECK(suggestion("remove", known).empty());
}

TEST_CASE("paths are compared by whole names") {
  CHECK(is_within("/a/b", "/a"));
  CHECK(is_within("/a", "/a"));
  CHECK(is_within("/a", "/"));
  CHECK_FALSE(is_within("/ab", "/a"));
  CHECK(parent_path("/a") == "/");
  CHECK(join_path("/", "a") == "/a");
  CHECK(join_path("/a", "/b") == "/b");
}

TEST_CASE("remove_tree copes with locked folders and follows no link") {
  std::string top = environment("TMPDIR").value_or("/tmp") + "/unit-XXXXXX";
  REQUIRE(mkdtemp(top.data()) != nullptr);
  REQUIRE(make_folders(top + "/kept/inner", 0700));
  REQUIRE(make_folders(top + "/doomed/a/.removing-0/c", 0700));
  REQUIRE(symlink("../../kept", (top + "/doomed/a/link").c_str()) == 0);
  REQUIRE(chmod((top + "/doomed/a").c_str(), 0) == 0);
  CHECK(remove_tree(top + "/doomed"));
  CHECK(!real_path(top + "/doomed"));
  CHECK(real_path(top + "/kept/inner"));
  CHECK(remove_tree(top));
}

TEST_CASE("real_path agrees with the C library") {
  std::string top = real_path(environment("TMPDIR").value_or("/tmp")).value() + "/unit-XXXXXX";
  REQUIRE(mkdtemp(top.data()) != nullptr);
  REQUIRE(make_folders(top + "/a/b.", 0700));
  REQUIRE(symlink("a/b.", (top + "/link").c_str()) == 0);
  REQUIRE(symlink("none", (top + "/dangling").c_str()) == 0);
  REQUIRE(open_path(top + "/file", O_CREAT | O_WRONLY, 0600));
  const auto names = split("a b. link dangling file none . .. ", ' ');
  for (const std::string_view first : names) {
    for (const std::string_view second : names) {
      const std::string path = cat(top, '/', first, '/', second);
      std::array<char, PATH_MAX> expected{};
      const int error = realpath(path.c_str(), expected.data()) == nullptr ? errno : 0;
      const auto real = real_path(path);
      CHECK((real ? 0 : errno) == error);
      if (real) CHECK(*real == expected.data());
    }
  }
  CHECK(remove_tree(top));
}

TEST_CASE("a descriptor has one owner, and closing keeps errno") {
  Pipe pipe = make_pipe();
  CHECK(fcntl(pipe.read.get(), F_GETFD) == FD_CLOEXEC);
  {
    const Fd moved = std::move(pipe.write);
    CHECK(write_all(moved.get(), "text"));
    errno = ENOSPC;
  }
  const int error = errno;
  CHECK(error == ENOSPC);
  CHECK(read_all(pipe.read.get()) == "text");
}

TEST_CASE("descriptors travel over a socket, and a closed peer raises no signal") {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  const Fd file = make_memfd("test", "content");
  REQUIRE(send_with_fds(ours.get(), "x", std::array{file.get()}) == 1);
  std::array<char, 8> buffer{};
  std::vector<Fd> received;
  REQUIRE(receive_with_fds(theirs.get(), buffer, received) == 1);
  REQUIRE(received.size() == 1);
  CHECK(fcntl(received[0].get(), F_GETFD) == FD_CLOEXEC);
  CHECK(read_file(fd_link(received[0].get())) == "content");
  theirs.reset();
  CHECK(send_with_fds(ours.get(), "x", {}) == -1);
}
