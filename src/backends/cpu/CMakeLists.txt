stretto_part(cpu USES stretto_runtime PRIVATE hwy::hwy)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  # Each target adds to the build time, and the others would gain nothing over these.
  target_compile_definitions(stretto_cpu PRIVATE
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_EMU128|HWY_SCALAR))")
else()
  # NEON is the baseline. SVE's sizeless vectors cannot stand in the kernels' accumulator arrays.
  target_compile_definitions(stretto_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()

if(NOT STRETTO_SANITIZE)
  # Plain loops over every element type, which are left to the compiler to vectorise.
  set_source_files_properties(strided_copy.cc top_k.cc typed_folds.cc typed_rows.cc
    PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
elseif(STRETTO_FUZZ)
  # The paths through a vector loop would teach a fuzzer nothing, and tracing them is most of the loop's time.
  file(GLOB vector_loops CONFIGURE_DEPENDS simd/*.cc)
  set_source_files_properties(${vector_loops} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
