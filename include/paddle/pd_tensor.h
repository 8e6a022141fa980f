/* Handles to a predictor's inputs and outputs. */
#ifndef STRETTO_PADDLE_PD_TENSOR_H
#define STRETTO_PADDLE_PD_TENSOR_H

#include "pd_types.h"

/* NOLINTBEGIN(readability-identifier-naming): the names are Paddle's. */
#ifdef __cplusplus
extern "C" {
#endif

PADDLE_CAPI_EXPORT void PD_TensorDestroy(__pd_take PD_Tensor* tensor);

/* The name lasts as long as the handle. */
PADDLE_CAPI_EXPORT const char* PD_TensorGetName(PD_Tensor* tensor);
/* Booleans pass as PD_DATA_UINT8. */
PADDLE_CAPI_EXPORT PD_DataType PD_TensorGetDataType(PD_Tensor* tensor);

/* For an input, before its elements are written. */
PADDLE_CAPI_EXPORT void PD_TensorReshape(PD_Tensor* tensor, size_t rank, int32_t* shape);
/* Before a reshape or a run, this is what the model declares, with -1 for a free size. */
PADDLE_CAPI_EXPORT __pd_give PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor);

/* The offsets at which the sequences start and the last ends, for each level. */
PADDLE_CAPI_EXPORT void PD_TensorSetLod(PD_Tensor* tensor, PD_TwoDimArraySize* lod);
PADDLE_CAPI_EXPORT __pd_give PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor);

/* Memory for an input's elements, on the CPU or the predictor's GPU. It stays put until it must grow. */
PADDLE_CAPI_EXPORT float* PD_TensorMutableDataFloat(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int64_t* PD_TensorMutableDataInt64(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int32_t* PD_TensorMutableDataInt32(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT uint8_t* PD_TensorMutableDataUint8(PD_Tensor* tensor, PD_PlaceType place);
PADDLE_CAPI_EXPORT int8_t* PD_TensorMutableDataInt8(PD_Tensor* tensor, PD_PlaceType place);

/* The elements, where they lie and how many there are. An output's last until a run changes its size or place. */
PADDLE_CAPI_EXPORT float* PD_TensorDataFloat(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
PADDLE_CAPI_EXPORT int64_t* PD_TensorDataInt64(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
PADDLE_CAPI_EXPORT int32_t* PD_TensorDataInt32(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
PADDLE_CAPI_EXPORT uint8_t* PD_TensorDataUint8(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);
PADDLE_CAPI_EXPORT int8_t* PD_TensorDataInt8(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size);

/* These also set the input's type. */
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuFloat(PD_Tensor* tensor, const float* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt64(PD_Tensor* tensor, const int64_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt32(PD_Tensor* tensor, const int32_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuUint8(PD_Tensor* tensor, const uint8_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyFromCpuInt8(PD_Tensor* tensor, const int8_t* data);

/* The type must be the tensor's own. */
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuFloat(PD_Tensor* tensor, float* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt64(PD_Tensor* tensor, int64_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt32(PD_Tensor* tensor, int32_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuUint8(PD_Tensor* tensor, uint8_t* data);
PADDLE_CAPI_EXPORT void PD_TensorCopyToCpuInt8(PD_Tensor* tensor, int8_t* data);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */

#endif
