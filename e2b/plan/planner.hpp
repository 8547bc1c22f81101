// Turns a template and an order into the policy of one sandbox, within the server's ceiling.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "e2b/plan/homes.hpp"
#include "e2b/plan/order.hpp"
#include "e2b/wire/paths.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::e2b {

// What a sandbox is made from.
struct Template {
  std::string profile;  // empty for the server's own policy
  std::optional<std::string> image;
  std::optional<std::string> snapshot;  // in the store of workspaces
};

// How much of E2B's file system a sandbox has. Each is better than the one before.
enum class Layout : std::uint8_t {
  Folder,  // a home under its host path
  Home,    // /home/user, and a private /tmp
  Layer,   // a root that takes writes, and that a snapshot can hold
};

struct GuestPlan {
  std::string id;
  Layout layout = Layout::Folder;
  // It starts with its template's whole network, since a later order may want that back.
  Policy policy;
  std::optional<Policy> network;  // what it is narrowed to at once
  TextMap variables;
  Places places;
  std::string host_home;  // empty with a layer
  std::string helper;
  bool lacks_user = false;  // its root has no account `user`
  TextMap links;            // that its root needs, each with its target
  // The credentials that `policy` still needs, by name.
  TextMap header_values;
};

// Failures throw PolicyError.
class Planner {
 public:
  // `ceiling` is as it was given. No sandbox may connect to `closed`, or see the paths in `secret`.
  Planner(Policy ceiling, const std::string& helper, std::vector<std::string> closed,
          const std::vector<std::string>& secret);

  [[nodiscard]] const Homes& homes() const { return homes_; }
  // For a template that names no image or snapshot, from now on.
  void settle_for(Layout layout) { best_ = layout; }
  // Why the server's own policy rules out a layer; empty if it does not.
  [[nodiscard]] std::string obstacle_to_layer() const;
  // Whether a sandbox can have an image, this machine's programs as one included.
  [[nodiscard]] bool takes_images() const;
  [[nodiscard]] bool has_project() const { return ceiling_.workdir.has_value(); }

  [[nodiscard]] GuestPlan plan(const std::string& id, const Template& source, const Order& order,
                               Layout at_best = Layout::Layer) const;
  // The `net_allow` and `net_deny` of a sandbox of that template.
  [[nodiscard]] Policy plan_network(const Template& source, const Egress& egress) const;

 private:
  [[nodiscard]] Policy policy_of(const Template& source) const;
  [[nodiscard]] Policy narrowed(Policy policy, const Egress& egress) const;
  void choose_root(GuestPlan& plan, const Template& source, Layout at_best) const;
  void lay_out(GuestPlan& plan) const;

  TextMap links_;
  Policy ceiling_;
  Homes homes_;
  std::string helper_;
  std::string writable_proxy_folder_;  // empty if there is none
  std::vector<std::string> closed_;
  Layout best_ = Layout::Layer;
  // Pinned by its lock when first used, so that all sandboxes share one copy of /etc.
  struct HostImage;
  std::shared_ptr<HostImage> host_;
};

}  // namespace sandlock::e2b
