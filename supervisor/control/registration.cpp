#include "supervisor/control/registration.hpp"

#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "supervisor/workspace/workspace.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::RuntimeFolder;

constexpr std::string_view kLockFormat = "1\n";
constexpr std::string_view kTmpdirPrefix = "/sandlock-";
constexpr int kClaimTries = 400;

std::string random_word(size_t size) {
  constexpr std::string_view kLetters = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string word(size, '\0');
  check(getrandom(word.data(), size, 0), "get random bytes");
  for (char& letter : word) letter = kLetters[static_cast<unsigned char>(letter) % kLetters.size()];
  return word;
}

void remove_file(const RuntimeFolder& folder, std::string_view name, std::string_view suffix) {
  unlinkat(folder.fd.get(), cat(name, suffix).c_str(), 0);
}

// Empty, with errno EWOULDBLOCK, if someone holds the lock or has just removed its file.
Fd take_lock(const RuntimeFolder& folder, std::string_view name, int flags) {
  Fd lock = open_at(folder.fd.get(), cat(name, protocol::kLockSuffix), O_RDWR | O_NOFOLLOW | flags,
                    S_IRUSR | S_IWUSR);
  if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return {};
  struct stat info{};
  if (fstat(lock.get(), &info) == 0 && info.st_nlink > 0) return lock;
  errno = EWOULDBLOCK;
  return {};
}

// Removes the temporary folder that a lock's last holder recorded. False if there was no record.
bool clear_after(int lock) {
  const std::string record = read_all(lock).value_or("");
  if (record.starts_with(kLockFormat)) {
    const std::string tmpdir = record.substr(kLockFormat.size());
    const size_t last = tmpdir.rfind('/');
    if (last != std::string::npos && tmpdir.substr(last).starts_with(kTmpdirPrefix)) {
      remove_tree(tmpdir);
    }
  }
  return !record.empty();
}

[[noreturn]] void refuse_tmpdir(const std::string& base, int error = errno) {
  fail(cat("make a temporary folder in ", quote(base), " (TMPDIR names another place)"), error);
}

bool answers(const RuntimeFolder& folder, std::string_view name) {
  return folder.connect(name) || errno == EAGAIN;
}

}  // namespace

Registration::Registration(const std::optional<std::string>& name, bool with_tmpdir, bool at_once)
    : name_(name ? *name : "box-" + random_word(8)) {
  check_sandbox_name(name_);
  folders_ = protocol::runtime_folders(/*create=*/true);
  if (with_tmpdir) {
    const std::string base = environment("TMPDIR").value_or("/tmp");
    const auto real = real_path(base);
    if (!real) refuse_tmpdir(base);
    tmpdir_ = join_path(*real, cat(kTmpdirPrefix.substr(1), random_word(8)));
  }
  if (at_once) establish();
}

void Registration::establish() {
  if (lock_) return;
  if (!claim()) {
    throw SandboxError(cat("a sandbox named ", quote(name_),
                           " is running; choose another name, or `sandlock kill` it"));
  }
  try {
    if (clear_after(lock_.get())) check(ftruncate(lock_.get(), 0), "reset the lock file");
    remove_file(folder(), name_, protocol::kSocketSuffix);
    if (tmpdir_.empty()) return;
    lseek(lock_.get(), 0, SEEK_SET);
    if (!write_all(lock_.get(), cat(kLockFormat, tmpdir_)))
      fail(cat("write in ", quote(folder().path)));
    made_tmpdir_ = mkdir(tmpdir_.c_str(), S_IRWXU) == 0;
    if (!made_tmpdir_) refuse_tmpdir(parent_path(tmpdir_));
  } catch (...) {
    release();
    throw;
  }
}

void Registration::remove_tmpdir() {
  if (made_tmpdir_) made_tmpdir_ = !remove_tree(tmpdir_);
}

bool Registration::claim() {
  for (const RuntimeFolder& other : std::span(folders_).subspan(1)) {
    if (answers(other, name_)) return false;
  }
  // A holder that does not answer is starting, ending or sweeping, and is soon done.
  for (int tries = 0; tries < kClaimTries; ++tries) {
    lock_ = take_lock(folder(), name_, O_CREAT);
    if (lock_) return true;
    if (errno != EWOULDBLOCK) {
      fail(cat("write in ", quote(folder().path), " (SANDLOCK_RUNTIME_DIR names another folder)"));
    }
    if (answers(folder(), name_)) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

Fd Registration::listen() const {
  Fd listener = folder().listen(name_);
  if (!listener) fail(cat("make a control socket in ", quote(folder().path)));
  return listener;
}

void Registration::release() {
  if (!lock_) return;
  remove_tmpdir();
  remove_file(folder(), name_, protocol::kSocketSuffix);
  remove_file(folder(), name_, protocol::kLockSuffix);
  lock_.reset();
}

void sweep_crashed(const RuntimeFolder& folder) {
  bool found = false;
  for (const std::string& name : folder.names(protocol::kLockSuffix)) {
    if (const Fd lock = take_lock(folder, name, 0)) {
      found = true;
      clear_after(lock.get());
      remove_file(folder, name, protocol::kSocketSuffix);
      remove_file(folder, name, protocol::kLockSuffix);
    }
  }
  if (found) workspace::Workspace::sweep();
}

}  // namespace sandlock::supervisor
