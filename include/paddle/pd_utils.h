/* Releases arrays and strings, with all that they point to. Each function accepts NULL. */
#ifndef STRETTO_PADDLE_PD_UTILS_H
#define STRETTO_PADDLE_PD_UTILS_H

#include "pd_types.h"

/* NOLINTBEGIN(readability-identifier-naming): the names are Paddle's. */
#ifdef __cplusplus
extern "C" {
#endif

PADDLE_CAPI_EXPORT void PD_OneDimArrayInt32Destroy(__pd_take PD_OneDimArrayInt32* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt64Destroy(__pd_take PD_OneDimArrayInt64* array);
PADDLE_CAPI_EXPORT void PD_OneDimArraySizeDestroy(__pd_take PD_OneDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayCstrDestroy(__pd_take PD_OneDimArrayCstr* array);
PADDLE_CAPI_EXPORT void PD_TwoDimArraySizeDestroy(__pd_take PD_TwoDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_CstrDestroy(__pd_take PD_Cstr* text);
PADDLE_CAPI_EXPORT void PD_IOInfoDestroy(__pd_take PD_IOInfo* info);
PADDLE_CAPI_EXPORT void PD_IOInfosDestroy(__pd_take PD_IOInfos* infos);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */

#endif
