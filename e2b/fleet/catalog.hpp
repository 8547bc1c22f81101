// The templates that a request may name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "e2b/fleet/shelf.hpp"
#include "image/image.hpp"

namespace sandlock::e2b {

// What the code interpreters' SDKs ask for, and the snapshot that --prepare makes.
inline constexpr const char* kInterpreterTemplate = "code-interpreter-v1";

// Failures throw.
class Catalog {
 public:
  // Pulls the images. Each of `offers` is NAME=IMAGE or SNAPSHOT.
  Catalog(const Shelf& shelf, const Template& base, const std::vector<std::string>& offers);

  [[nodiscard]] const std::map<std::string, Template>& offered() const { return offered_; }
  // Adds the variables that a client's snapshot has to the order's.
  [[nodiscard]] Template find(Order& order, bool takes_images) const;
  // Whether a template that no client has made has that name.
  [[nodiscard]] bool is_reserved(const std::string& name) const;

 private:
  void offer(const std::string& name, Template source);

  const Shelf& shelf_;
  std::map<std::string, Template> offered_;
  std::vector<image::Image> images_;  // their locks keep them in the store
};

}  // namespace sandlock::e2b
