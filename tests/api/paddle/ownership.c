/* Releases handles in every order that callers do, for AddressSanitizer to judge. */
#include <string.h>

#include "support.h"

static char* read_fixture(const char* folder, const char* name, size_t* size) {
  enum { kMostBytes = 1 << 16 };
  char* bytes = malloc(kMostBytes);
  FILE* file = open_fixture(folder, name);
  *size = fread(bytes, 1, kMostBytes, file);
  CHECK(feof(file));
  fclose(file);
  return bytes;
}

static PD_Config* config_from_memory(const char* folder) {
  size_t model_size = 0;
  size_t params_size = 0;
  char* model = read_fixture(folder, "model", &model_size);
  char* params = read_fixture(folder, "params", &params_size);
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelBuffer(config, model, model_size, params, params_size);
  free(model);
  free(params);
  CHECK(PD_ConfigModelFromMemory(config));
  return config;
}

static void check_run(PD_Predictor* predictor, const char* folder) {
  CHECK(predictor != NULL);
  feed_image(predictor);
  CHECK(PD_PredictorRun(predictor) && error_of(predictor, folder) <= 1e-4F);
}

static void config_goes_first_last_or_never(const char* folder) {
  enum { kFirst, kLast, kNever };
  for (int when = kFirst; when <= kNever; ++when) {
    PD_Config* config = config_from_memory(folder);
    PD_Predictor* predictor = PD_PredictorCreate(config);
    CHECK(!PD_ConfigIsValid(config) && PD_PredictorCreate(config) == NULL); /* It holds the model no more. */
    if (when == kFirst) PD_ConfigDestroy(config);
    check_run(predictor, folder);
    PD_PredictorDestroy(predictor);
    if (when == kLast) PD_ConfigDestroy(config);
  }
}

static void clones_and_handles_outlive_their_predictor(const char* folder) {
  PD_Config* config = config_from_memory(folder);
  PD_ConfigEnableProfile(config);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  PD_Predictor* clone = PD_PredictorClone(predictor);
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, "data");
  feed_image(predictor);
  PD_PredictorDestroy(predictor);

  PD_PlaceType place = PD_PLACE_UNK;
  int32_t size = 0;
  CHECK(PD_TensorDataFloat(input, &place, &size)[0] == -1 && place == PD_PLACE_CPU && size == kPixels);
  CHECK(strcmp(PD_TensorGetName(input), "data") == 0);
  PD_TensorDestroy(input);

  check_run(clone, folder);
  CHECK(PD_PredictorTryShrinkMemory(clone) > 0);
  CHECK(PD_PredictorTryShrinkMemory(clone) == 0);
  check_run(clone, folder);
  PD_PredictorDestroy(clone);
}

static void arrays_are_released_whole(const char* folder) {
  PD_Config* config = config_from_memory(folder);
  PD_OneDimArrayCstrDestroy(PD_ConfigAllPasses(config));
  free(PD_ConfigCustomDeviceType(config));
  free((void*)PD_ConfigShapeRangeInfoPath(config));
  PD_Predictor* predictor = PD_PredictorCreate(config);

  PD_IOInfos* infos = PD_PredictorGetInputInfos(predictor);
  const PD_IOInfo* info = infos->io_info[0];
  CHECK(infos->size == 1 && info->name->size == sizeof "data" && info->dtype == PD_DATA_FLOAT32);
  CHECK(info->shape->size == 4 && info->shape->data[0] == -1 && info->shape->data[1] == 3);
  PD_IOInfosDestroy(infos);
  PD_IOInfosDestroy(PD_PredictorGetOutputInfos(predictor));

  size_t offsets[] = {0, 2, 5};
  PD_OneDimArraySize level = {3, offsets};
  PD_OneDimArraySize* levels[] = {&level};
  PD_TwoDimArraySize given = {1, levels};
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, "data");
  PD_TensorSetLod(input, &given);
  PD_TwoDimArraySize* lod = PD_TensorGetLod(input);
  CHECK(lod->size == 1 && lod->data[0]->size == 3 && memcmp(lod->data[0]->data, offsets, sizeof offsets) == 0);
  PD_TwoDimArraySizeDestroy(lod);
  PD_TensorDestroy(input);
  PD_PredictorDestroy(predictor);
}

static void failures_leak_nothing(const char* folder) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelBuffer(config, "no model", 8, NULL, 0);
  CHECK(PD_PredictorCreate(config) == NULL);

  PD_Predictor* predictor = PD_PredictorCreate(config_from_memory(folder));
  CHECK(PD_PredictorGetInputHandle(predictor, "other") == NULL && !PD_PredictorRun(predictor));
  PD_PredictorDestroy(predictor);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  config_goes_first_last_or_never(argv[1]);
  clones_and_handles_outlive_their_predictor(argv[1]);
  arrays_are_released_whole(argv[1]);
  failures_leak_nothing(argv[1]);
  return EXIT_SUCCESS;
}
