#include "supervisor/lifecycle/registration.hpp"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "protocol/name_lock.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::RuntimeFolder;

constexpr int kClaimTries = 400;

std::string random_word(size_t size) {
  constexpr std::string_view kLetters = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string word(size, '\0');
  check(getrandom(word.data(), size, 0), "get random bytes");
  for (char& letter : word) letter = kLetters[static_cast<unsigned char>(letter) % kLetters.size()];
  return word;
}

[[noreturn]] void refuse_tmpdir(const std::string& base, int error = errno) {
  fail(cat("make a temporary folder in ", quote(base), " (TMPDIR names another place)"), error);
}

bool answers(const RuntimeFolder& folder, std::string_view name) {
  return folder.connect(name) || errno == EAGAIN;
}

}  // namespace

Registration::Registration(const std::optional<std::string>& name, bool with_tmpdir)
    : name_(name ? *name : "box-" + random_word(8)) {
  check_sandbox_name(name_);
  folders_ = protocol::runtime_folders(/*create=*/true);
  if (with_tmpdir) {
    const std::string base = environment("TMPDIR").value_or("/tmp");
    const auto real = real_path(base);
    if (!real) refuse_tmpdir(base);
    tmpdir_ = join_path(*real, cat(protocol::kTmpdirPrefix, random_word(8)));
  }
}

void Registration::establish() {
  if (lock_) return;
  if (!claim()) {
    throw SandboxError(cat("a sandbox named ", quote(name_),
                           " is running; choose another name, or `sandlock kill` it"));
  }
  try {
    take_over_files();
    if (tmpdir_.empty()) return;
    made_tmpdir_ = mkdir(tmpdir_.c_str(), S_IRWXU) == 0;
    if (!made_tmpdir_) refuse_tmpdir(parent_path(tmpdir_));
  } catch (...) {
    release();
    throw;
  }
}

void Registration::take_over_files() {
  const std::string stale = protocol::recorded_tmpdir(lock_.get());
  if (!stale.empty() && stale != tmpdir_) remove_tree(stale);
  folder().remove(name_, protocol::kSocketSuffix);
  if (!protocol::record_tmpdir(lock_.get(), tmpdir_)) fail(cat("write in ", quote(folder().path)));
}

bool Registration::holds_name() const {
  const Fd named = open_path(cat(folder().path, '/', name_, protocol::kLockSuffix), O_PATH);
  return named && file_id(named.get()) == file_id(lock_.get());
}

bool Registration::restore() {
  if (holds_name()) {
    return faccessat(folder().fd.get(), cat(name_, protocol::kSocketSuffix).c_str(), F_OK, 0) != 0;
  }
  folders_ = protocol::runtime_folders(/*create=*/true);
  lock_.reset();
  if (!claim()) {
    constexpr size_t kKeptOfName = 56;
    name_ = cat(name_.substr(0, kKeptOfName), '-', random_word(4));
    if (!claim()) throw SandboxError("cannot take a name again");
  }
  take_over_files();
  return true;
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
    lock_ = protocol::take_lock(folder(), name_, O_CREAT);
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
  remove_tmpdir();
  // If our lock has been deleted, the name's files may be another sandbox's by now.
  if (struct stat info{}; lock_ && fstat(lock_.get(), &info) == 0 && info.st_nlink > 0) {
    folder().remove(name_, protocol::kSocketSuffix);
    folder().remove(name_, protocol::kLockSuffix);
  }
  lock_.reset();
}

Registration::~Registration() {
  release();
  // With descriptors short, the temporary folder may have needed these.
  folders_.clear();
  remove_tmpdir();
}

}  // namespace sandlock::supervisor
