// sandlock-proxy: the one process that parses a sandbox's TLS and HTTP, and holds its secrets.
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/error.hpp"
#include "base/process.hpp"
#include "proxy/confinement.hpp"
#include "proxy/relay/connection.hpp"
#include "proxy/tls/trust.hpp"

namespace sandlock::proxy {
namespace {

namespace wire = protocol::proxy;

#ifdef __SANITIZE_THREAD__
constexpr size_t kStackSize = 4U << 20U;  // it keeps a thread's state there
#else
constexpr size_t kStackSize = 512U << 10U;
#endif

std::string contents(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  auto text = read_all(file.get());
  if (!text) fail("read the proxy's settings");
  return std::move(*text);
}

// A connection has a thread, so each must be cheap.
void make_threads_small() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  mallopt(M_ARENA_MAX, 4);                      // NOLINT(concurrency-mt-unsafe)
  mallopt(M_MMAP_THRESHOLD, 4 * kBufferSize);   // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 32 * kBufferSize);  // NOLINT(concurrency-mt-unsafe)
}

[[noreturn]] void serve(const Keyring& keyring, const Interceptor& interceptor) {
  for (;;) {
    std::array<char, 1024> bytes;
    std::vector<Fd> fds;
    const ssize_t size = receive_with_fds(wire::kControlFd, bytes, fds);
    if (size < 0 && errno == EMFILE) continue;
    if (size <= 0) _exit(0);
    const auto handover = wire::decode<wire::Handover>({bytes.data(), static_cast<size_t>(size)});
    if (!handover || fds.size() != 3) _exit(1);
    try {
      std::thread([&, handover = *handover, fds = std::move(fds)]() mutable {
        Session session(std::move(fds[0]), std::move(fds[1]), std::move(fds[2]), keyring);
        serve_connection(session, handover, interceptor);
      }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): that connection closes
    }
  }
}

[[noreturn]] void run() {
  check(prctl(PR_SET_DUMPABLE, 0), "protect the proxy's memory");
  close_others(wire::kControlFd + 1);
  (void)signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  make_threads_small();
  // Its configuration could load other code.
  require_ssl(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS |
                                   OPENSSL_INIT_LOAD_CRYPTO_STRINGS,
                               nullptr) == 1,
              "start OpenSSL");

  std::array<char, 1> nothing{};
  std::vector<Fd> files;
  receive_with_fds(wire::kControlFd, nothing, files);
  const auto setup =
      files.size() < 3 ? std::nullopt : wire::decode<wire::Setup>(contents(files[0]));
  if (!setup || setup->version != wire::kVersion) {
    throw SandboxError("sandlock-proxy must be started by the sandlock of its own release");
  }
  const Keyring keyring(*setup, contents(files[1]));
  const Authority authority =
      files.size() > 4 ? Authority(contents(files[3]), contents(files[4])) : Authority();
  const Fd answer = std::move(files[2]);
  files.clear();
  std::vector<std::string> trusted = read_certificates(setup->trust_paths);
  const Interceptor interceptor(authority, trusted);
  trusted.insert(trusted.begin(), authority.der());
  const wire::Ready ready{as_pem({trusted.data(), 1}), as_pem(trusted), as_java_store(trusted)};

  confine_proxy();
  write_all(answer.get(), wire::encode(ready));
  write_all(wire::kControlFd, wire::kReadyWord);
  serve(keyring, interceptor);
}

}  // namespace
}  // namespace sandlock::proxy

int main() try { sandlock::proxy::run(); } catch (const std::exception& error) {
  if (!sandlock::write_all(sandlock::protocol::proxy::kControlFd, error.what())) {
    sandlock::write_all(STDERR_FILENO, sandlock::cat("sandlock-proxy: ", error.what(), '\n'));
  }
  _exit(1);
}
