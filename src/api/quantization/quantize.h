// Calibration from start to end: from an engine and batches of inputs to a quantised engine that has a report.
#pragma once

#include "api/engine.h"
#include "api/quantization/calibration.h"

namespace stretto::quantization {

/// Reads each batch once. Where the source has a recipe or rounds its weights, the batches only measure the error.
std::shared_ptr<Engine> quantize(const Engine& source, const BatchSource& next_batch, const Calibration& calibration);

}  // namespace stretto::quantization
