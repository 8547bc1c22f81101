// exec. Only the kernel can do it, and it reads the path anew, so the verdict is checked against
// what was loaded before the first instruction runs.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/core/exec_events.hpp"
#include "broker/files/file_broker.hpp"
#include "explain/interpreter.hpp"

namespace sandlock::broker {
namespace {

using Pointers = std::vector<std::uint64_t>;

constexpr size_t kMostArguments = 1U << 18U;

// What the kernel would load, and what to ask of it where it would not get there by itself.
struct Loading {
  std::vector<std::string> files;
  std::string program;
  std::vector<std::string> front;  // takes the place of the first argument, unless it is empty
  bool needs_help = false;
};

Pointers read_pointers(const Call& call, std::uint64_t address) {
  Pointers pointers;
  for (; address != 0; address += sizeof address) {
    const auto pointer = call.read<std::uint64_t>(address);
    if (pointer == 0) break;
    if (pointers.size() >= kMostArguments) throw CallError{E2BIG};
    pointers.push_back(pointer);
  }
  return pointers;
}

void require_executable(const FileBroker& files, const Call& call, const Found& found) {
  files.judge.require_unguarded(call, rules::Operation::Execute, found);
  if (!found.is(S_IFREG) ||
      faccessat(AT_FDCWD, fd_link(found.file.get()).c_str(), X_OK, AT_EACCESS) != 0) {
    throw CallError{EACCES};
  }
  files.judge.require_granted(call, rules::Operation::Execute, found);
}

void replace_first(std::vector<std::string>& front, std::vector<std::string> start) {
  if (!front.empty()) start.insert(start.end(), front.begin() + 1, front.end());
  front = std::move(start);
}

Loading plan_loading(const FileBroker& files, const Call& call, PathArguments where, int flags) {
  std::string name = where.path_of(call);
  const int folder = where.folder_of(call);
  Found file =
      name.empty() && (flags & AT_EMPTY_PATH) != 0
          ? Found::of(call.file_of(folder))
          : files.lookup.find(call, folder, name,
                              (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::Keep : Last::Follow);
  if (file.is(S_IFLNK)) throw CallError{ELOOP};
  Loading loading{.needs_help = Lookup::kernel_misses(call, folder, name, file)};
  if (folder != AT_FDCWD && !name.starts_with('/')) name = file.path;

  for (int depth = 0; depth < explain::kMostInterpreters; ++depth) {
    require_executable(files, call, file);
    loading.files.push_back(loading.program = file.path);
    const auto interpreter = explain::interpreter_of(file.file.get());
    if (!interpreter) break;
    Found next = files.lookup.find(call, AT_FDCWD, interpreter->path, Last::Follow);
    // The caller's own Landlock rules cannot grow, but an interpreter opens its file through us.
    const bool is_beyond_kernel =
        Lookup::kernel_misses(call, AT_FDCWD, interpreter->path, next) ||
        !files.judge.by_grants(*files.first_rules, rules::Operation::Execute, file).allowed();
    loading.needs_help = loading.needs_help || is_beyond_kernel;
    if (!interpreter->is_loader) {
      std::vector<std::string> start{interpreter->path, name};
      if (!interpreter->argument.empty()) start.insert(start.begin() + 1, interpreter->argument);
      replace_first(loading.front, std::move(start));
    } else if (is_beyond_kernel) {
      const auto given = call.read<std::uint64_t>(call.argument(where.path + 1));
      const std::string first =
          loading.front.empty() ? call.read_string(given) : loading.front.front();
      replace_first(loading.front, {interpreter->path, "--argv0", first, file.path});
    } else {
      require_executable(files, call, next);
      loading.files.push_back(next.path);
      break;
    }
    name = interpreter->path;
    file = std::move(next);
  }
  return loading;
}

// The new list of arguments, then the program's path and the new arguments' text.
std::string lay_out_exec(const Loading& loading, Pointers given, std::uint64_t environment,
                         std::uint64_t address, Tracee::Arguments& arguments) {
  if (!loading.front.empty() && !given.empty()) given.erase(given.begin());
  const size_t list_size = (loading.front.size() + given.size() + 1) * sizeof address;
  std::string text = loading.program + '\0';
  Pointers list;
  for (const std::string& word : loading.front) {
    list.push_back(address + list_size + text.size());
    text.append(word).push_back('\0');
  }
  list.insert(list.end(), given.begin(), given.end());
  list.push_back(0);
  arguments = {address + list_size, address, environment};
  return std::string(reinterpret_cast<const char*>(list.data()), list_size) + text;
}

// It may differ from what was judged by a race, or because binfmt_misc has chosen an interpreter.
bool may_run(const FileBroker& files, const Call& call, const Loading& loading, pid_t pid) try {
  const auto is_permitted = [&](const Found& found) {
    return std::ranges::count(loading.files, found.path) > 0 ||
           (files.covers.on(found) < rules::Cover::Hidden &&
            files.judge.by_grants(call.rules(), rules::Operation::Execute, found).allowed());
  };
  const Found program = Found::of(open_path(cat("/proc/", pid, "/exe"), O_PATH));
  const Fd mapped = open_path(cat("/proc/", pid, "/map_files"), O_RDONLY | O_DIRECTORY);
  std::set<std::string> paths;
  const bool listed = for_each_entry(mapped.get(), [&](const char* range, unsigned char) {
    paths.insert(read_link(range, mapped.get()).value_or(""));
  });
  paths.erase(program.path);
  return listed && is_permitted(program) &&
         std::ranges::all_of(paths, [&](const std::string& path) {
           return is_permitted(Found::of(open_inside(files.context.init.root.get(), path, O_PATH)));
         });
} catch (const CallError&) {
  return false;
}

Verdict on_exec(FileBroker& files, const Call& call, PathArguments where, int flags) {
  const bool is_first =
      call.number() == SYS_execve && call.argument(3) == files.context.launch_mark;
  if (is_first || files.steering.is_ours(call)) return Verdict::proceed();
  const auto loading = std::make_shared<const Loading>(plan_loading(files, call, where, flags));
  record_exec(call, loading->files.front());
  Steering::Order order{call.number()};
  if (loading->needs_help) {
    order = {SYS_execve,
             [loading, given = read_pointers(call, call.argument(where.path + 1)),
              environment = call.argument(where.path + 2)](auto address, auto& arguments) {
               return lay_out_exec(*loading, given, environment, address, arguments);
             }};
  }
  if (files.context.brokered->checks_exec) {
    order.may_run = [&files, call, loading](pid_t pid) {
      return may_run(files, call, *loading, pid);
    };
  }
  if (!order.lay_out && !order.may_run) return Verdict::proceed();
  return files.steering.steer(call, std::move(order));
}

}  // namespace

void add_exec_routes(Routes& routes, FileBroker& files) {
  routes.add("execve", [&files](const Call& call) { return on_exec(files, call, {}, 0); });
  routes.add("execveat", [&files](const Call& call) {
    return on_exec(files, call, {0, 1}, call.int_argument(4));
  });
}

}  // namespace sandlock::broker
