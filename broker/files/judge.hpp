// The verdict on one use of what a path has led to. Refusals are thrown as CallError.
#pragma once

#include "broker/core/context.hpp"
#include "broker/files/covers.hpp"

namespace sandlock::broker {

class Judge {
 public:
  using Operation = rules::Operation;

  Judge(const Context& context, const Covers& covers);

  // How a person is asked, where the operation and the path would not tell all that the call does.
  using Wording = std::optional<Question::Key>;

  // Both of the next two.
  void require(const Call& call, Operation operation, const Found& found,
               const Wording& wording = {}) const;
  // Returns the guard that lets it pass. A hidden file may be read, and its reader must get
  // nothing.
  rules::Cover require_unguarded(const Call& call, Operation operation,
                                 const Found& found) const;  // NOLINT(modernize-use-nodiscard)
  // By name. Landlock alone would let a grant follow its folder to where no guard matches.
  void require_granted(const Call& call, Operation operation, const Found& found,
                       const Wording& wording = {}) const;
  [[nodiscard]] rules::Decision by_grants(const rules::Rules& rules, Operation operation,
                                          const Found& found) const;
  // For a name that must stay as it is because of a guard elsewhere.
  [[noreturn]] void refuse_move(const Call& call, Operation operation,
                                const std::string& path) const;
  // Notes that a guard has had its way, if refused files are being recorded.
  void record_guard(const Call& call, Operation operation, const std::string& path,
                    rules::Cover cover) const;

 private:
  const Context& context_;
  const Covers& covers_;
  bool records_;
};

}  // namespace sandlock::broker
