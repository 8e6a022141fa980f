/* The scalar types, the handles and the marks of ownership. */
#ifndef STRETTO_PADDLE_PD_COMMON_H
#define STRETTO_PADDLE_PD_COMMON_H

#include <stdint.h>
#include <stdio.h>

/* NOLINTBEGIN(readability-identifier-naming): the names are Paddle's. */
#ifdef __cplusplus
extern "C" {
#endif

#define PADDLE_CAPI_EXPORT __attribute__((visibility("default")))

/* The caller must release the result, once. */
#ifndef __pd_give
#define __pd_give
#endif
/* The function releases the argument. */
#ifndef __pd_take
#define __pd_take
#endif
/* The function only borrows the argument. */
#ifndef __pd_keep
#define __pd_keep
#endif

typedef int8_t PD_Bool;
#ifndef TRUE
#define TRUE 1
#endif
#ifndef FALSE
#define FALSE 0
#endif

typedef int32_t PD_PrecisionType;
enum { PD_PRECISION_FLOAT32 = 0, PD_PRECISION_INT8 = 1, PD_PRECISION_HALF = 2 };

typedef int32_t PD_PlaceType;
enum { PD_PLACE_UNK = -1, PD_PLACE_CPU = 0, PD_PLACE_GPU = 1, PD_PLACE_XPU = 2, PD_PLACE_CUSTOM = 3 };

typedef int32_t PD_DataType;
enum {
  PD_DATA_UNK = -1,
  PD_DATA_FLOAT32 = 0,
  PD_DATA_INT32 = 1,
  PD_DATA_INT64 = 2,
  PD_DATA_UINT8 = 3,
  PD_DATA_INT8 = 4
};

typedef struct PD_Config PD_Config;
typedef struct PD_Predictor PD_Predictor;
typedef struct PD_Tensor PD_Tensor;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */

#endif
