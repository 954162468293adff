# The GPU kernels. Defines the targets tfops_cuda and tfops_standalone, if TFOPS_CUDA calls for
# them. It is included rather than added, since a language is enabled for a directory and those below.
file(GLOB cuda_sources CONFIGURE_DEPENDS cc/cuda/*.cc cc/cuda/*.cu)
file(GLOB standalone_sources CONFIGURE_DEPENDS cc/capi/standalone/*.cc)

if(NOT TFOPS_CUDA MATCHES "^(ON|OFF|AUTO|)$")
  message(FATAL_ERROR "TFOPS_CUDA must be ON, OFF or AUTO, got '${TFOPS_CUDA}'")
elseif(TFOPS_CUDA STREQUAL "OFF")
  return()
endif()

# The kernels take minutes to compile, and only the tests can use them without TensorFlow's support.
if(TFOPS_TENSORFLOW AND NOT TFOPS_TESTS AND NOT TFOPS_CUDA STREQUAL "ON")
  include(${PROJECT_SOURCE_DIR}/tools/tensorflow.cmake)
  if(NOT tensorflow_has_cuda)
    message(STATUS "Building for the CPU only: this TensorFlow has no CUDA support")
    return()
  endif()
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  # Machine code for three generations, and PTX from the last for later chips.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release ([0-9.]+)" nvcc_banner "${nvcc_banner}")
  set(nvcc_version ${CMAKE_MATCH_1})
endif()
if(NOT nvcc_version VERSION_GREATER_EQUAL 12)
  set(reason "found no working nvcc 12 or later on PATH or in CUDACXX")
  if(TFOPS_CUDA STREQUAL "ON")
    message(FATAL_ERROR "TFOPS_CUDA is ON, but CMake ${reason}")
  endif()
  message(STATUS "Building for the CPU only: ${reason}")
  return()
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # Named below, since its place among the libraries matters.
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
list(JOIN CMAKE_CUDA_ARCHITECTURES ", " architectures)
string(REPLACE "-real" "" cuda_build "CUDA ${nvcc_version}, for architectures ${architectures}")
message(STATUS "Building the GPU kernels with ${cuda_build}")

add_library(tfops_cuda OBJECT ${cuda_sources})
target_compile_options(tfops_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>")
target_link_libraries(tfops_cuda PUBLIC CUDA::cudart_static)
target_link_options(tfops_cuda INTERFACE LINKER:--exclude-libs,ALL)

add_library(tfops_standalone MODULE EXCLUDE_FROM_ALL ${standalone_sources})
target_link_libraries(tfops_standalone PRIVATE tfops_cuda tfops_core)

# clang-tidy cannot read nvcc's commands. It sees these sources through the emulator's build.
set_target_properties(tfops_cuda tfops_standalone PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
