/* What the programs share. Each is given the classifier's folder, which fixtures/make.py wrote. */
#ifndef STRETTO_TESTS_PADDLE_SUPPORT_H
#define STRETTO_TESTS_PADDLE_SUPPORT_H

#include <pd_inference_api.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))

enum { kSide = 318, kPixels = 3 * kSide * kSide, kClasses = 8, kPathSize = 4096 };

static inline void give_up(const char* condition, const char* file, int line) {
  fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
  exit(EXIT_FAILURE);
}

static inline void set_model(PD_Config* config, const char* folder) {
  char model[kPathSize];
  char params[kPathSize];
  snprintf(model, sizeof model, "%s/model", folder);
  snprintf(params, sizeof params, "%s/params", folder);
  PD_ConfigSetModel(config, model, params);
}

static inline FILE* open_fixture(const char* folder, const char* name) {
  char path[kPathSize];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  return file;
}

static inline void feed_image(PD_Predictor* predictor) {
  int32_t shape[] = {1, 3, kSide, kSide};
  float* pixels = malloc(kPixels * sizeof(float));
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, "data");
  CHECK(pixels != NULL && input != NULL);
  for (int i = 0; i < kPixels; ++i) {
    const int level = i % 251 * (i / 10000 % 7);
    pixels[i] = (float)(level / 750.0 - 1);
  }
  PD_TensorReshape(input, 4, shape);
  PD_TensorCopyFromCpuFloat(input, pixels);
  PD_TensorDestroy(input);
  free(pixels);
}

/* The largest difference from Paddle's output, over the largest magnitude in that. */
static inline float error_of(PD_Predictor* predictor, const char* folder) {
  PD_OneDimArrayCstr* names = PD_PredictorGetOutputNames(predictor);
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, names->data[0]);
  PD_OneDimArrayInt32* shape = PD_TensorGetShape(output);
  CHECK(names->size == 1 && PD_TensorGetDataType(output) == PD_DATA_FLOAT32);
  CHECK(shape->size == 2 && shape->data[0] == 1 && shape->data[1] == kClasses);
  float scores[kClasses] = {0};
  PD_TensorCopyToCpuFloat(output, scores);
  PD_OneDimArrayInt32Destroy(shape);
  PD_TensorDestroy(output);
  PD_OneDimArrayCstrDestroy(names);

  FILE* file = open_fixture(folder, "expected.txt");
  float worst = 0;
  float largest = 0;
  for (int i = 0; i < kClasses; ++i) {
    float expected = 0;
    CHECK(fscanf(file, "%f", &expected) == 1);
    const float difference = scores[i] > expected ? scores[i] - expected : expected - scores[i];
    const float magnitude = expected > 0 ? expected : -expected;
    CHECK(difference >= 0); /* as NaN is not */
    if (difference > worst) worst = difference;
    if (magnitude > largest) largest = magnitude;
  }
  fclose(file);
  return worst / largest;
}

#endif
