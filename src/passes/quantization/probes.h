// Lets a calibration look inside a running graph.
#pragma once

#include "passes/quantization/selection.h"

namespace stretto::quantization {

/// Adds a node for each call that the probes ask for. Every such node ends a stage of the run, so no value is kept any
/// longer than the graph itself needs it.
void attach_probes(const Selection& selection, const std::shared_ptr<const Probes>& probes);

}  // namespace stretto::quantization
