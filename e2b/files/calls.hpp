// What the file helper does. It runs inside the sandbox, so the kernel decides what it may touch.
#pragma once

#include <cerrno>
#include <optional>
#include <string>

#include "e2b/files/channel.hpp"
#include "e2b/wire/json.hpp"
#include "e2b/wire/paths.hpp"

namespace sandlock::e2b {

struct Call {
  Channel& channel;
  const Places& places;
  Fields request;

  [[nodiscard]] std::string path(const char* key = "path") const {
    return places.resolve(request.text(key));
  }
};

// Throws the Failure that fits `error`.
[[noreturn]] void fail_on(const char* action, const std::string& path, int error = errno);
std::string_view base_name(std::string_view path);
// Throws unless `path` is a folder that the sandbox may list.
void require_folder(const std::string& path);
void make_parents(const std::string& path);

// An EntryInfo; nothing, with errno set, if there is no such file.
std::optional<std::string> describe_entry(const std::string& path);
TextMap read_metadata(const std::string& path);
// Replaces all of it. False, with errno set, on failure.
bool write_metadata(int file, const TextMap& metadata);

void stat_entry(const Call& call);
void list_folder(const Call& call);
void make_folder(const Call& call);
void move_entry(const Call& call);
void remove_entry(const Call& call);

// Makes the home, and puts `user` into /etc/passwd and /etc/group.
void add_user(const Call& call);
// Makes each of `links` where nothing has that name.
void add_links(const Call& call);

// Answers with {size?, first?, total?}, then the bytes.
void download(const Call& call);
// Takes the bytes as messages, up to an End frame.
void upload(const Call& call);

// Sends each event as it happens.
void stream_events(const Call& call);
// Answers at once, and then answers each further frame with the events so far.
void collect_events(const Call& call);

}  // namespace sandlock::e2b
