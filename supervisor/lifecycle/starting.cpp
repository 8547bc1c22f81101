// From a policy to a sandbox that can take commands.
#include <algorithm>
#include <iterator>
#include <system_error>

#include "base/error.hpp"
#include "image/store.hpp"
#include "plan/origin.hpp"
#include "policy/options.hpp"
#include "policy/value_files.hpp"
#include "project/project.hpp"
#include "protocol/ended.hpp"
#include "supervisor/lifecycle/audit.hpp"
#include "supervisor/lifecycle/sandbox.hpp"
#include "supervisor/loop/log.hpp"
#include "supervisor/secrets/sources.hpp"

namespace sandlock::supervisor {
namespace {

using namespace std::chrono_literals;

broker::Context broker_context(const Policy& policy, const plan::Plan& plan) {
  broker::Context context{plan.enforcement,      plan.view,
                          plan.filter.traits,    plan.restraints.limits.cores,
                          plan.privacy.own_root, plan.can_isolate};
  // The broker's threads are never joined, so they must hold nothing that has to be cleared away.
  context.is_covered = std::bind_front(&plan::Privacy::covers,
                                       plan::Privacy{plan.privacy.places, plan.privacy.grants});
  context.brokered = plan.privacy.brokered;
  context.names_covered = policy.explain && plan.privacy.shows_programs;
  context.adjustable = is_adjustable(policy);
  context.audited = policy.audit.has_value();
  context.fixed = plan.privacy.fixed;
  context.has_image = policy.image.has_value();
  context.is_images_root = policy.image && policy.uid == 0;
  context.launch_mark = plan.restraints.mark;
  if (const auto& project = plan.privacy.project) {
    context.project_folder = project->folder();
    context.open_configs = project->open_configs();
  }
  return context;
}

}  // namespace

std::optional<image::Image> Sandbox::find_origin(plan::Setting& setting) {
  if (!has_workspace(policy())) return std::nullopt;
  if (const auto& kept = policy().workspace) {
    if (settings_.name.value_or(*kept) != *kept) {
      throw PolicyError("a sandbox takes the name of its --workspace; give it no other");
    }
    settings_.name = kept;
  }
  setting.origin = workspace_.emplace(policy()).origin();
  std::optional<image::Image> image = image::for_sandbox(policy().image, setting.origin.root);
  settings_.policy = plan::with_origin(policy(), setting.origin, image ? &*image : nullptr);
  if (!image) return image;
  setting.origin.root = image->rootfs();
  setting.image_environment = plan::environment_of(*image, policy());
  return image;
}

void Sandbox::start() {
  validate_policy(policy());
  const std::vector<std::string> value_files = deny_value_files(settings_.policy);
  vault_.emplace(policy());  // before anything can copy a value
  open_log();
  const confine::Host host = confine::Host::probe();
  host.require_usable(/*supervised=*/true);

  plan::Setting setting{.host_streams = settings_.host_streams,
                        .host_terminal = settings_.host_terminal};
  // It is locked against removal until the workspace's record names it.
  const std::optional<image::Image> image = find_origin(setting);
  registration_.emplace(settings_.name, plan::needs_host_tmpdir(policy()));
  const std::string& tmpdir = registration_->tmpdir();
  Fd audit = policy().audit ? open_audit_file(policy()) : Fd();  // first, so that it can be guarded
  if (audit) audit_file_ = file_id(audit.get());
  // A view shows the temporary folder, and a workspace takes the sandbox's name.
  if (plan::changes_view(policy())) registration_->establish();
  if (needs_proxy(policy())) proxy_.emplace(policy(), *vault_);
  setting.name = name();
  setting.tmpdir = tmpdir;
  setting.make_workspace = [&](const workspace::Record& record) {
    return workspace_->begin(name(), record, tmpdir);
  };
  if (proxy_) setting.authority = proxy_->authority();
  plan_ = plan::make_plan(policy(), host, setting);
  if (!policy().fs_excepted.empty()) require_closed(value_files, *plan_);
  std::ranges::copy(vault_->warnings(), std::back_inserter(plan_->warnings));
  oversight_->set_rules(plan_->rules);
  oversight_->questions.set_patience(policy().ask_timeout.value_or(1min));
  broker::Context context = broker_context(policy(), *plan_);
  if (proxy_) {
    context.proxy = proxy_->control();
    context.gateways = find_gateways(*plan_);
  }
  broker_.emplace(policy(), std::move(context), oversight_);
  publisher_.emplace(loop_, broker_->own_ports());
  for (const std::string& ports : policy().publish) {
    const std::string url = publish_port(ports);
    if (ports.find(':') == std::string::npos && !url.ends_with(':' + ports)) {
      plan_->warnings.push_back(cat("the host's port ", ports, " is taken, so that is at ", url));
    }
  }

  init_.emplace(*plan_, grace(), tmpdir);
  census_.set_init(init_->pid());
  // The rest is done while init installs its filter.
  registration_->establish();
  init_->add_host_grants(*plan_);
  if (has_adjustable_network(policy()))
    adjuster_.emplace(policy(), *plan_, *init_, *broker_, *oversight_);
  if (audit || adjuster_ || detached()) {
    events().begin(name(), std::move(audit), policy().audit_args);
    record_start(events(), policy(), /*is_late=*/false);
  }
  raise_descriptor_limit();  // only now, so that commands keep the caller's limit
}

void Sandbox::start_broker() try {
  broker_->serve(first_call_.release());
} catch (const std::system_error& error) {
  lacks_broker_ = !ending();  // an end that is under way keeps its status
  end(ExitReason::Killed, 0ms,
      cat("cannot start the broker's thread: ", describe_errno(error.code().value())));
}

void Sandbox::await_ready() {
  Fd listener = init_->await_ready(loop_, [this] {
    // The message may be older than a command that has started since.
    if (state_ == State::Ending && !init_->killed() && !census_.has_workload())
      teardown_.kill_now();
  });
  broker_->attach(init_->handles());
  std::vector folders{registration_->tmpdir()};
  for (const confine::Overlay& overlay : plan_->view.overlays) folders.push_back(overlay.upper);
  limits_.begin(folders);
  if (proxy_) proxy_->write_trust(init_->root(), *plan_);
  // The broker's thread starts with the first call, which many commands never make.
  first_call_ = Watch(loop_, std::move(listener));
  first_call_.on_readable([this] { start_broker(); });
  if (const auto& project = plan_->privacy.project; project && project->vacancies().any()) {
    vacancy_watch_.emplace(loop_, worker_, project->vacancies());
  }
  if (settings_.name) protocol::forget_ended(name());
  log("sandbox ", name(), " is up at Landlock ABI ", plan_->enforcement.host().abi);
}

}  // namespace sandlock::supervisor
