// One thread that waits for any number of descriptors.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "client/waiting.hpp"

namespace sandlock::node {

class Watcher {
 public:
  // True once it is done. It must not throw.
  using Step = std::function<bool()>;

  Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  // Drops what is not done.
  ~Watcher();

  void add(const client::Watches& watches, Step step);

 private:
  struct Wait {
    std::vector<Fd> copies;  // epoll takes each descriptor once, and two waits may share one
    Step step;
    bool is_done = false;
    std::list<Wait>::iterator place;
  };

  void run();
  void retire(Wait& wait);

  Fd epoll_;
  std::list<Wait> waits_;  // the thread's alone

  std::mutex mutex_;
  std::list<Wait> arrivals_;
  bool is_stopping_ = false;
  client::Flag has_news_;
  std::thread thread_;
};

}  // namespace sandlock::node
