/* Sets the switches for MKLDNN, reads them back, and runs a model with them. */
#include "support.h"

static PD_Config* make_config(const char* folder) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigDisableGpu(config);
  CHECK(!PD_ConfigMkldnnEnabled(config));
  PD_ConfigEnableMKLDNN(config);
  CHECK(PD_ConfigMkldnnEnabled(config));

  CHECK(!PD_ConfigMkldnnQuantizerEnabled(config));
  PD_ConfigEnableMkldnnQuantizer(config);
  CHECK(PD_ConfigMkldnnQuantizerEnabled(config));

  CHECK(!PD_ConfigMkldnnBfloat16Enabled(config));
  PD_ConfigEnableMkldnnBfloat16(config);
  CHECK(PD_ConfigMkldnnBfloat16Enabled(config));

  PD_ConfigSetMkldnnCacheCapacity(config, 0);
  set_model(config, folder);
  return config;
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  PD_ConfigDestroy(make_config(argv[1]));

  PD_Config* config = make_config(argv[1]);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  PD_ConfigDestroy(config);
  CHECK(predictor != NULL);
  feed_image(predictor);
  CHECK(PD_PredictorRun(predictor));
  CHECK(error_of(predictor, argv[1]) <= 1e-1F);
  PD_PredictorDestroy(predictor);
  return EXIT_SUCCESS;
}
