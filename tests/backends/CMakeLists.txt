stretto_test(backends stretto_backends stretto_cpu stretto_gpu)
if(TARGET stretto_onednn_module)
  add_dependencies(backends_test stretto_onednn_module)
endif()
# Compiling its kernels for an OpenCL device takes minutes the first time, and several times that if PoCL specialises.
set_tests_properties(backends PROPERTIES TIMEOUT 3600 FIXTURES_SETUP kernel_sources
                     ENVIRONMENT
                     "POCL_WORK_GROUP_SPECIALIZATION=0;STRETTO_TEST_KERNEL_SOURCES=${PROJECT_BINARY_DIR}/tests/kernel-sources")
