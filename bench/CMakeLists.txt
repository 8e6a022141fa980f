# The benchmark's one compiled part; the rest is Python.

add_executable(stretto_fma_peak fma_peak.cc)
target_include_directories(stretto_fma_peak PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stretto_fma_peak PRIVATE hwy::hwy)
