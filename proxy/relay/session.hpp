// One connection that the sandbox made: its two sockets, and its line to the judge.
#pragma once

#include <optional>
#include <string>

#include "proxy/http/request.hpp"
#include "proxy/secrets/keyring.hpp"
#include "proxy/tls/link.hpp"

namespace sandlock::proxy {

class Session {
 public:
  Session(Fd to_client, Fd to_server, Fd to_judge, const Keyring& keyring);

  Link client;
  Link server;
  Route route;
  std::string failure;  // why the server cannot be used; empty if it can

  // Moves bytes, and waits for some if need be. False if the deadline has passed with none.
  bool exchange(std::optional<Clock::time_point> deadline = {});
  [[nodiscard]] bool has_been_silent() const { return Clock::now() >= silent_at_; }
  // Sends each side what is left for it.
  void close();

  // The ruling comes later, with the same id.
  Query ask(std::uint32_t id, const Head& request);
  void ask_about_fault(const std::string& why);
  [[nodiscard]] size_t open_questions() const { return open_questions_; }
  std::optional<Ruling> next_ruling();
  // Makes a request that was asked about ready to send, or says what to answer in its place.
  std::optional<LocalReply> admit(Head& request, const Query& query, const Ruling& ruling,
                                  Exposure& exposure) const;
  [[nodiscard]] LocalReply bad_gateway(std::string_view why) const;

 private:
  void send(const Query& query);

  Fd judge_;
  const Keyring& keyring_;
  size_t open_questions_ = 0;
  bool has_ruling_ = false;
  Clock::time_point silent_at_ = Clock::now() + kLongestSilence;
};

}  // namespace sandlock::proxy
