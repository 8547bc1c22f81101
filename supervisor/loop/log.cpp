#include "supervisor/loop/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include "base/error.hpp"
#include "base/path.hpp"

namespace sandlock::supervisor {
namespace {

spdlog::logger* logger = nullptr;  // never freed: the broker's threads may log until we exit

}  // namespace

void open_log() {
  const auto path = environment("SANDLOCK_LOG");
  if (!path || logger != nullptr) return;
  try {
    logger = new spdlog::logger("", std::make_shared<spdlog::sinks::basic_file_sink_mt>(*path));
  } catch (const spdlog::spdlog_ex&) {
    throw SandboxError(cat("cannot write to ", quote(*path), "; correct or unset SANDLOCK_LOG"));
  }
  logger->set_pattern("%Y-%m-%d %T.%f [%P] %v");
  logger->flush_on(spdlog::level::info);
}

void write_log(std::string_view line) {
  if (logger != nullptr) logger->log(spdlog::level::info, escape(line));
}

}  // namespace sandlock::supervisor
