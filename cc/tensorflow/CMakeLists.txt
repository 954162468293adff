# The op library, built against the TensorFlow that Python_EXECUTABLE imports.
include(${PROJECT_SOURCE_DIR}/tools/tensorflow.cmake)

file(GLOB sources CONFIGURE_DEPENDS graph/*.cc ops/*.cc swapped/*.cc xla/*.cc ../capi/*.cc)
list(FILTER sources EXCLUDE REGEX "/gpu_kernels\\.cc$")
add_library(tfops MODULE ${sources})
# Most of a file's time goes to TensorFlow's headers, so these folders are compiled whole.
set_target_properties(tfops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder graph ops swapped)
  set(group ${sources})
  list(FILTER group INCLUDE REGEX "/tensorflow/${folder}/[^/]*$")
  set_source_files_properties(${group} PROPERTIES UNITY_GROUP ${folder})
endforeach()
if(TARGET tfops_cuda)
  target_sources(tfops PRIVATE ops/gpu_kernels.cc)
  set_source_files_properties(../capi/build.cc PROPERTIES
    COMPILE_DEFINITIONS "TFOPS_CUDA_BUILD=\"${cuda_build}\"")
  # TensorFlow exports stubs under the CUDA runtime's names, so ours must come before it.
  target_link_libraries(tfops PRIVATE tfops_cuda CUDA::cudart_static)
endif()
target_include_directories(tfops SYSTEM PRIVATE ${tensorflow_include})
# TensorFlow's headers change their layout without NDEBUG, and its wheels are built with it.
target_compile_options(tfops PRIVATE ${tensorflow_defines} -DNDEBUG)
target_link_libraries(tfops PRIVATE tfops_core ${tensorflow_lib}/libtensorflow_framework.so.2)

# XLA's headers name some of theirs from other roots, and its code is in the larger library.
target_include_directories(tfops SYSTEM PRIVATE
  ${tensorflow_include}/external/farmhash_archive/src ${tensorflow_include}/external/highwayhash)
target_link_libraries(tfops PRIVATE ${tensorflow_lib}/libtensorflow_cc.so.2)

# The loader reads the version first, since the library loads under no other.
set(TFOPS_LIBRARY_DIR ${PROJECT_BINARY_DIR}/lib CACHE PATH "Where to write the op library")
set_target_properties(tfops PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TFOPS_LIBRARY_DIR})
file(CONFIGURE OUTPUT ${TFOPS_LIBRARY_DIR}/tensorflow_version.txt CONTENT ${tensorflow_version})
install(TARGETS tfops DESTINATION tfops/_lib)
install(FILES ${TFOPS_LIBRARY_DIR}/tensorflow_version.txt DESTINATION tfops/_lib)
