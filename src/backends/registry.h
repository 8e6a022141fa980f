// The back ends that the library knows, by name.
#pragma once

#include <string>
#include <vector>

#include "runtime/partition.h"

namespace stretto {

struct BackendChoice {
  std::string name = "cpu";
  std::string precision = "f32";
  std::string instruction_set;  ///< Empty for the best that the machine and STRETTO_ISA allow.
};

/// The names that are usable on this machine.
const std::vector<std::string>& backend_names();
/// Every combination that is usable on this machine. The operator tests run on each.
std::vector<BackendChoice> backend_choices();

/// The chosen back end, followed by those that take the nodes it leaves. Refuses a name or precision that it lacks.
Backends make_backends(const BackendChoice& choice);

}  // namespace stretto
