// The server touches no file of a sandbox. It only passes calls and bytes to the file helper.
#include <algorithm>
#include <set>

#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/files/channel.hpp"
#include "e2b/http/gunzip.hpp"
#include "e2b/http/media_types.hpp"
#include "e2b/http/rpc.hpp"
#include "e2b/server/routes.hpp"
#include "e2b/wire/multipart.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostParts = 10'000;
constexpr size_t kMetadataBytes = 4096;
constexpr auto kPlainCalls =
    std::to_array<std::string_view>({"Stat", "ListDir", "MakeDir", "Move", "Remove"});

std::unique_ptr<Helper> begin_call(const Exchange& exchange, const Guest& guest,
                                   const std::string& method, const std::string& request) {
  auto helper = guest.file_helper(method, exchange.departure());
  helper->send(request);
  return helper;
}

void watch(Stream& stream, const Guest& guest, const std::string& request) {
  stream.limit_to_timeout();
  try {
    const auto helper = begin_call(stream.exchange(), guest, "WatchDir", request);
    while (const auto message = helper->receive()) {
      stream.send(*message);
      if (!helper->has_buffered()) stream.await(helper->fd(), R"({"keepalive":{}})");
    }
  } catch (const SandboxError&) {
    guest.rethrow();
  }
}

std::string watcher_events(const Exchange& exchange, Guest& guest, const std::string& id) {
  const auto watcher = guest.watcher(id);
  const std::scoped_lock lock(watcher->mutex);
  if (!watcher->helper) throw Failure(Code::NotFound, "the watcher has failed; start another");
  // It is put back only after a whole answer, since it would be out of step otherwise.
  auto helper = std::move(watcher->helper);
  helper->serve(exchange.departure());
  helper->end();
  std::string events = helper->answer();
  watcher->helper = std::move(helper);
  return events;
}

TextMap read_metadata(const Exchange& exchange) {
  constexpr std::string_view kPrefix = "x-metadata-";
  TextMap metadata;
  size_t bytes = 0;
  for (const auto& [name, value] : exchange.headers()) {
    if (!name.starts_with(kPrefix)) continue;
    if (name == kPrefix) refuse("a metadata key is empty");
    metadata[name.substr(kPrefix.size())] = value;
    bytes += name.size() + value.size();
  }
  if (bytes > kMetadataBytes) refuse(cat("the metadata is over ", kMetadataBytes, " bytes"));
  return metadata;
}

Source decoded_body(Exchange& exchange) {
  const std::string encoding = lower(exchange.header("content-encoding"));
  if (encoding == "gzip") return gunzip(exchange.upload());
  if (!encoding.empty() && encoding != "identity") refuse("the only content encoding is 'gzip'");
  return exchange.upload();
}

std::string disposition(const std::string& name) {
  const std::string encoded = percent_encode(name);
  return encoded == name ? "inline; filename=" + name : "inline; filename*=utf-8''" + encoded;
}

class Upload {
 public:
  Upload(const Exchange& exchange, const Guest& guest)
      : guest_(guest),
        metadata_(read_metadata(exchange)),
        helper_(guest.file_helper("Upload", exchange.departure())) {}

  void add(const std::string& path, const Source& content) {
    if (path.empty()) refuse("a file has no path");
    if (!is_utf8(path)) refuse("a path is not UTF-8");
    if (!paths_.insert(guest_.plan().places.resolve(path)).second) {
      refuse("more than one file is sent to " + quote(path));
    }
    if (paths_.size() > kMostParts) {
      throw Failure(Code::TooLarge, cat("one upload holds at most ", kMostParts, " files"));
    }
    helper_->send(Object().text("path", path).text_map("metadata", metadata_).str());
    for (std::string_view piece = content(); !piece.empty(); piece = content())
      helper_->send(piece);
    helper_->end();
    entries_.push_back(helper_->receive().value_or("{}"));
    helper_->answer();
  }

  [[nodiscard]] std::string entries() const {
    if (entries_.empty()) refuse("the upload has no part named 'file'");
    return json_array(entries_);
  }

 private:
  const Guest& guest_;
  TextMap metadata_;
  std::unique_ptr<Helper> helper_;
  std::set<std::string> paths_;
  std::vector<std::string> entries_;
};

}  // namespace

void serve_filesystem(Exchange& exchange, Guest& guest, const std::string& method) {
  if (method == "WatchDir") {
    Stream::serve(exchange, [&](Stream& stream, const std::string& request) {
      watch(stream, guest, request);
    });
    return;
  }
  const std::string request = read_unary(exchange);
  if (std::ranges::find(kPlainCalls, method) != kPlainCalls.end()) {
    exchange.respond(200, begin_call(exchange, guest, method, request)->answer());
  } else if (method == "CreateWatcher") {
    auto helper = begin_call(exchange, guest, method, request);
    helper->answer();
    exchange.respond(200, Object().text("watcherId", guest.add_watcher(std::move(helper))).str());
  } else if (method == "GetWatcherEvents") {
    exchange.respond(200,
                     watcher_events(exchange, guest, Fields::parse(request).text("watcherId")));
  } else if (method == "RemoveWatcher") {
    guest.watcher(Fields::parse(request).text("watcherId"), true);
    exchange.respond(200, "{}");
  } else {
    unsupported("the call " + quote(method));
  }
}

void serve_download(Exchange& exchange, const Guest& guest) {
  const auto helper = begin_call(
      exchange, guest, "Download",
      Object().text("path", exchange.query("path")).text("range", exchange.header("range")).str());
  const Fields head = Fields::parse(helper->receive().value_or(""));
  const auto number = [&](const char* key) { return head.number(key, 0, INT64_MAX / 2); };
  const auto size = number("size");
  const auto first = number("first");
  if (first) {
    exchange.add_header("Content-Range", cat("bytes ", *first, '-', *first + size.value_or(0) - 1,
                                             '/', number("total").value_or(0)));
  }
  exchange.add_header("Accept-Ranges", "bytes");
  const std::string name = last_name(guest.plan().places.resolve(exchange.query("path")));
  exchange.add_header("Content-Disposition", disposition(name));
  // A page among the files must not run as one of the server's own.
  exchange.add_header("Content-Security-Policy", "sandbox");
  exchange.begin(first ? 206 : 200, media_type_of(name), size);
  std::int64_t sent = 0;
  while (const auto piece = helper->receive()) {
    sent += std::ssize(*piece);
    if (sent > size.value_or(sent)) break;
    exchange.write(*piece);
  }
  if (sent != size.value_or(sent)) throw Failure(Code::Internal, "the file changed its size");
  exchange.finish();
}

void serve_upload(Exchange& exchange, const Guest& guest) {
  const std::string header = exchange.header("content-type");
  const std::string type = media_type(header);
  const std::string path = exchange.query("path");
  const bool raw = type == "application/octet-stream";
  if (!raw && type != "multipart/form-data") {
    refuse("an upload is multipart/form-data or application/octet-stream");
  }
  const Source body = decoded_body(exchange);
  Upload upload(exchange, guest);
  if (raw) {
    upload.add(path, body);
  } else {
    MultipartReader parts(body, header_parameter(header, "boundary").value_or(""));
    while (const auto part = parts.next_part()) {
      if (part->name != "file") continue;
      upload.add(path.empty() ? part->filename : path, [&] { return parts.read(); });
    }
    while (!body().empty()) continue;  // the epilogue
  }
  exchange.respond(200, upload.entries());
}

}  // namespace sandlock::e2b
