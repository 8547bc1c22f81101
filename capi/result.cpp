// The fields of a result, by name.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "capi/handles.hpp"
#include "protocol/values.hpp"

namespace {

template <class Value, size_t Count>
Value field_named(const std::array<std::pair<std::string_view, Value>, Count>& fields,
                  const char* name, Value otherwise) {
  for (const auto& [known, value] : fields) {
    if (name != nullptr && known == name) return value;
  }
  return otherwise;
}

}  // namespace

sandlock_result::sandlock_result(sandlock::Result from) : result(std::move(from)) {
  const sandlock::protocol::Json fields = sandlock::protocol::write_outcome(result);
  reason = fields.at("reason");
  json = sandlock::protocol::display(fields);
}

int64_t sandlock_result_number(const sandlock_result* result, const char* name) {
  if (result == nullptr) return INT64_MIN;
  const sandlock::Result& of = result->result;
  const auto fields = std::to_array<std::pair<std::string_view, int64_t>>({
      {"success", of.success()},
      {"exit_code", of.exit_code},
      {"signal", of.signal},
      {"status", of.status},
      {"wall_ms", of.wall.count()},
      {"cpu_ms", of.cpu.count()},
      {"peak_memory_bytes", of.peak_memory_bytes},
      {"stdout_truncated", of.out_truncated},
      {"stderr_truncated", of.err_truncated},
  });
  return field_named<int64_t>(fields, name, INT64_MIN);
}

const char* sandlock_result_text(const sandlock_result* result, const char* name, size_t* size) {
  if (size != nullptr) *size = 0;
  if (result == nullptr) return nullptr;
  const auto fields = std::to_array<std::pair<std::string_view, const std::string*>>({
      {"stdout", &result->result.out},
      {"stderr", &result->result.err},
      {"reason", &result->reason},
      {"error", &result->result.error},
      {"workspace", &result->result.workspace},
      {"json", &result->json},
  });
  const auto* text = field_named<const std::string*>(fields, name, nullptr);
  if (text == nullptr) return nullptr;
  if (size != nullptr) *size = text->size();
  return text->c_str();
}

void sandlock_result_free(sandlock_result* result) {
  delete result;
}
