/* Paddle Inference's C interface, implemented by Stretto. Link with -lpaddle_inference_c.
 *
 * A function that fails writes the cause to standard error, and returns NULL, FALSE or 0. None aborts or throws.
 */
#ifndef STRETTO_PADDLE_PD_INFERENCE_API_H
#define STRETTO_PADDLE_PD_INFERENCE_API_H

#include "pd_common.h"
#include "pd_config.h"
#include "pd_predictor.h"
#include "pd_tensor.h"
#include "pd_types.h"
#include "pd_utils.h"

#endif
