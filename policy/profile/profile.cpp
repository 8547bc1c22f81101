#include "policy/profile/profile.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/http_rules.hpp"
#include "policy/profile/document.hpp"
#include "policy/profile/encoding.hpp"
#include "policy/profile/expand.hpp"
#include "policy/profile/marked_paths.hpp"
#include "policy/profile/store.hpp"

namespace sandlock::profile {
namespace {

constexpr size_t kLongestChain = 32;

// Runs `step`, and puts the place in the file before its error.
template <class Step>
auto at_line(const Stored& file, size_t line, std::string_view key, const Step& step) {
  try {
    return step();
  } catch (const PolicyError& error) {
    refuse_at(file.label, line, cat(key, ": ", error.what()));
  }
}

[[noreturn]] void refuse_unset(const std::string& name) {
  // Both are made from the current folder.
  if ((name == "PWD" || name == "SANDLOCK_CACHE") && !real_path("."))
    throw PolicyError(kDeletedFolder);
  throw PolicyError(cat("${", name, "} is not set; set it, or write ${", name, ":-default}"));
}

std::string expand_fully(std::string_view text, const std::vector<std::string>* visible = nullptr) {
  Expansion expansion = expand(text, false, visible);
  if (!expansion.unset.empty() && visible != nullptr) {
    throw PolicyError(cat("${", expansion.unset,
                          "} is not set for templates; start the server with --env ",
                          expansion.unset));
  }
  if (!expansion.unset.empty()) refuse_unset(expansion.unset);
  return std::move(expansion.text);
}

// It makes no copy, since init will be a fork of this process.
bool has_value(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && *value != '\0';
}

class Loader {
 public:
  explicit Loader(const Policy* ceiling = nullptr) : ceiling_(ceiling) {}

  void add(const Stored& file) {
    const std::string identity = identity_of(file);
    if (!applied_.insert(identity).second) return;
    profile_.labels.push_back(file.label);
    const Document document = read_document(file.text, file.label);
    chain_.push_back(identity);
    for (const Mention& base : document.extends) {
      add(at_line(file, base.line, "extends", [&] { return find_base(file, base.text); }));
    }
    chain_.pop_back();
    documents_.emplace_back(file, document);
    for (const Setting& setting : document.settings) {
      if (setting.option->name == "as_project") as_project_ = setting.value == "true";
      if (setting.option->name == "net_private" && !file.path.empty()) {
        asks_for_loopback_ = setting.value == "true";
      }
    }
  }

  // Only now, since a mark may depend on a later profile or on a flag.
  void apply_document(const Stored& file, const Document& document) {
    const auto names_cores = [](const Setting& one) { return one.option->name == "cpu_cores"; };
    if (std::ranges::any_of(document.settings, names_cores)) profile_.policy.cpu_cores.clear();
    for (const Setting& setting : document.settings) {
      if (setting.marks.as_project.value_or(as_project_) != as_project_) continue;
      at_line(file, setting.line, setting.option->profile_key, [&] { apply(file, setting); });
    }
    if (const auto& exec = document.exec) {
      exec_ = at_line(file, exec->line, "program.exec", [&] { return expand_fully(exec->text); });
      args_.clear();
    }
    if (document.args) args_ = *document.args;
    if (!document.without_namespaces.empty()) {
      profile_.without_namespaces = document.without_namespaces;
    }
  }

  Profile finish(const Policy& flags, bool may_be_project = true) {
    as_project_ = may_be_project && (as_project_ || flags.as_project);
    for (const auto& [file, document] : documents_) apply_document(file, document);
    Policy& policy = profile_.policy;
    // A profile may say what to do with a workspace in case a flag asks for one.
    if (!has_workspace(policy) && !has_workspace(flags) &&
        (ceiling_ == nullptr || !ceiling_->workdir)) {
      policy.on_exit = policy.on_error = std::nullopt;
      policy.fs_storage.reset();
    }
    // The same goes for the caches of a private home.
    if (!policy.private_home && !flags.private_home) policy.home_caches.clear();
    // The preset's is only a default. With --ask, a person decides each port.
    const auto decides_ports = [](const Policy& one) {
      return has_listening_rules(one) || one.ask;
    };
    if (!asks_for_loopback_ && (decides_ports(policy) || decides_ports(flags)))
      policy.net_private = false;
    if (flags.net_private) policy.net_local = false;  // a flag beats a profile
    if (!flags.cpu_cores.empty()) policy.cpu_cores.clear();
    merge_policy(policy, flags);
    if (skipped_host_ && policy.net_allow.empty() && !hosts_opened_by_denials(policy).empty()) {
      throw PolicyError(
          "every host that the profile would open is optional and not set, so the denials would "
          "open all other hosts; set one, or add --net-allow '*' if you mean that");
    }
    // With another root or mounts, grants name places that only the sandbox sees.
    if (!has_own_root(policy) && policy.fs_mount.empty() && !missing_.empty())
      throw PolicyError(missing_);
    if (!exec_.empty()) {
      profile_.command = std::move(args_);
      profile_.command.insert(profile_.command.begin(), exec_);
    }
    return std::move(profile_);
  }

 private:
  static std::string identity_of(const Stored& file) {
    return file.path.empty() ? file.label : real_path(file.path).value_or(file.path);
  }

  [[nodiscard]] Stored find_base(const Stored& from, const std::string& text) const {
    Stored base;
    if (text.find('/') != std::string::npos || text.ends_with(".toml")) {
      base = read_path(join_path(parent_path(identity_of(from)), expand_fully(text)));
    } else {
      // A preset builds on presets, and so does a user's profile that takes a preset's name.
      const auto preset = find_preset(text);
      base = preset && from.path.empty() ? *preset : read_named(text);
      if (preset && identity_of(base) == identity_of(from)) base = *preset;
    }
    if (const auto first = std::ranges::find(chain_, identity_of(base)); first != chain_.end()) {
      throw PolicyError(cat("these profiles form a cycle: ",
                            escape(join({first, chain_.end()}, " -> ")), " -> ", escape(*first)));
    }
    if (chain_.size() >= kLongestChain) {
      throw PolicyError(cat("profiles extend each other more than ", kLongestChain, " deep"));
    }
    return base;
  }

  void apply(const Stored& file, const Setting& setting) {
    const Option& option = *setting.option;
    if (!setting.expands) {
      option.set(profile_.policy, setting.prefix + setting.value);
    } else if (setting.host) {
      if (!apply_host(setting, *setting.host) && option.name != "net_deny") skipped_host_ = true;
    } else if (option.kind == ValueKind::Variable) {
      const auto* visible = ceiling_ != nullptr ? &ceiling_->env : nullptr;
      option.set(profile_.policy, setting.prefix + expand_fully(setting.value, visible));
    } else if (option.kind == ValueKind::Mount) {
      std::string mount = setting.value;
      if (mount.ends_with(":rw")) mount.resize(mount.size() - 3);
      if (const size_t home = mount.find(":~/"); home != std::string::npos) {
        mount.replace(home + 1, 1, "${HOME}");
      }
      option.set(profile_.policy, expand_fully(mount));
    } else {
      apply_path(file, setting);
    }
  }

  // False if it is optional, and left out.
  bool apply_host(const Setting& setting, const HostMarks& marks) {
    const bool is_optional = setting.marks.optional;
    if (is_optional && !expand(setting.value).unset.empty()) return false;
    std::string rule = expand_fully(setting.value);
    if (marks.is_url) {
      const auto place = HostPort::of_url(rule);
      // What it came to is not shown, since a URL may hold a password.
      // Nor may it end a string, where a preset writes it into a tool's settings.
      if (!place || rule.find_first_of("'\"\\\n") != std::string::npos)
        throw PolicyError(quote(setting.value) + " is not an http:// or https:// URL");
      rule = (marks.variable.empty() ? "tcp://" : "") + place->text();
    }
    if (!marks.file.empty()) {
      const std::string file = expand_fully(marks.file);
      if (is_optional && access(file.c_str(), F_OK) != 0) return false;
      rule = cat(marks.variable, "=file:", file, '@', rule);
    } else if (!marks.variable.empty()) {
      const bool falls_back = !has_value(marks.variable) && has_value(marks.fallback);
      if (is_optional && !falls_back && !has_value(marks.variable)) return false;
      rule = cat(marks.variable, falls_back ? "=env:" + marks.fallback : "", '@', rule);
    }
    if (listed_.insert(cat(setting.option->name, '=', rule)).second) {
      setting.option->set(profile_.policy, rule);
    }
    return true;
  }

  void apply_path(const Stored& file, const Setting& setting) {
    const Option& option = *setting.option;
    const PathMarks& marks = setting.marks;
    // A template gets no more of a repository than the server's own folder.
    if (ceiling_ != nullptr && marks.git >= GitPart::Tree) return;
    if (!marks.when.empty()) {
      const Expansion when = expand(marks.when);
      if (!when.unset.empty() || access(when.text.c_str(), F_OK) != 0) return;
    }
    const bool is_glob = option.kind == ValueKind::Pattern;
    const auto [path, unset] = expand(setting.value, is_glob);
    if (!unset.empty()) {
      if (marks.optional) return;
      refuse_unset(unset);
    }
    if (marks.create && ceiling_ == nullptr && !make_folders(path, S_IRWXU) && !marks.optional) {
      const std::string cause = describe_errno(errno);
      throw PolicyError(cat("cannot create ", quote(path), ": ", cause));
    }
    for (const std::string& one : select_paths(path, marks, is_glob, prefixes_)) {
      if (option.is_list() && !listed_.insert(cat(option.name, '=', one)).second) continue;
      option.set(profile_.policy, one);
      if (ceiling_ != nullptr && marks.optional) profile_.optional_paths.insert(one);
      const bool is_grant = option.name == "fs_readable" || option.name == "fs_writable";
      if (is_grant && missing_.empty() && !is_architecture_folder(one) &&
          access(one.c_str(), F_OK) != 0 && errno == ENOENT) {
        missing_ = cat(file.label, ':', setting.line, ": ", option.profile_key, ": ", quote(one),
                       " does not exist; ",
                       one.find('$') != std::string::npos
                           ? "a variable is written ${NAME}"
                           : "if it may be absent, write { path = \"...\", optional = true }");
      }
    }
  }

  const Policy* ceiling_;                               // if the profile is a template
  std::vector<std::pair<Stored, Document>> documents_;  // each after those that it extends
  bool as_project_ = false;
  bool asks_for_loopback_ = false;  // a profile does that is not a preset
  bool skipped_host_ = false;
  Profile profile_;
  std::string exec_;
  std::vector<std::string> args_;
  std::vector<std::string> chain_;  // the profiles whose `extends` is being followed
  std::set<std::string> applied_;
  std::set<std::string> listed_;
  KnownPrefixes prefixes_;
  std::string missing_;  // the error for the first grant that does not exist
};

}  // namespace

Profile load(std::span<const Source> sources, const Policy& flags, bool may_be_project) {
  Loader loader;
  for (const auto& [kind, text] : sources) {
    loader.add(kind == Source::Kind::Name ? read_named(text) : read_path(text));
  }
  return loader.finish(flags, may_be_project);
}

Profile load_named(std::string_view name, const Policy& flags) {
  const Source source{Source::Kind::Name, std::string(name)};
  return load({&source, 1}, flags);
}

Profile load_template(std::string_view name, const Policy& ceiling) {
  Loader loader(&ceiling);
  loader.add(read_named(name));
  return loader.finish({});
}

Profile load_file(std::string_view path, const Policy& flags) {
  const Source source{Source::Kind::File, std::string(path)};
  return load({&source, 1}, flags);
}

}  // namespace sandlock::profile
