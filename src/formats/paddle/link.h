// Matches a program's operations with the table of operators.
#pragma once

#include "formats/paddle/program.h"
#include "ir/custom_operator.h"

namespace stretto::paddle {

/// Sets each operation's definition, and arranges its slots as that lists them. Results that it does not list, such as
/// a batch norm's new statistics, are dropped. An operator that the user supplies gets no definition.
void link_operators(Program& program, const CustomFactories& custom);

/// Reports all at once the operators that nothing implements.
void check_operators(const Program& program, const CustomFactories& custom);

}  // namespace stretto::paddle
