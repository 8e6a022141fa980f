/* A loaded model with its inputs and outputs. One thread uses it at a time; give each other thread a clone. */
#ifndef STRETTO_PADDLE_PD_PREDICTOR_H
#define STRETTO_PADDLE_PD_PREDICTOR_H

#include "pd_types.h"

/* NOLINTBEGIN(readability-identifier-naming): the names are Paddle's. */
#ifdef __cplusplus
extern "C" {
#endif

/* The caller may destroy the config afterwards, or never. Either way this releases a model buffer that it holds. */
PADDLE_CAPI_EXPORT __pd_give PD_Predictor* PD_PredictorCreate(PD_Config* config);
/* Shares the weights and plans, but has tensors of its own. Either may be destroyed first. */
PADDLE_CAPI_EXPORT __pd_give PD_Predictor* PD_PredictorClone(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT void PD_PredictorDestroy(__pd_take PD_Predictor* predictor);

PADDLE_CAPI_EXPORT size_t PD_PredictorGetInputNum(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT size_t PD_PredictorGetOutputNum(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT __pd_give PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT __pd_give PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT __pd_give PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor);
PADDLE_CAPI_EXPORT __pd_give PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor);

/* Each call gives a new handle to the same tensor. It serves for all runs, and may outlive the predictor. */
PADDLE_CAPI_EXPORT __pd_give PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name);
PADDLE_CAPI_EXPORT __pd_give PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor, const char* name);

/* After a failure, the outputs hold nothing. */
PADDLE_CAPI_EXPORT PD_Bool PD_PredictorRun(PD_Predictor* predictor);

/* Does nothing, as no intermediate tensor outlasts a run. */
PADDLE_CAPI_EXPORT void PD_PredictorClearIntermediateTensor(PD_Predictor* predictor);
/* Frees the working memory that is kept between runs, and gives the bytes freed on the host. */
PADDLE_CAPI_EXPORT uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor);

/* Two lines: the version of Paddle's interface that this is, and Stretto's own. */
PADDLE_CAPI_EXPORT const char* PD_GetVersion(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */

#endif
