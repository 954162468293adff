# The standalone library again, with the GPU kernels compiled as C++ for the emulator.
if(TFOPS_CUDA STREQUAL "OFF")
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()
include_directories(BEFORE emulator/include)
add_compile_options(-Wno-unknown-pragmas -fno-strict-aliasing)

function(compile_as_kernels)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -fsanitize=alignment)
endfunction()

set(kernel_sources ${cuda_sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
compile_as_kernels(${kernel_sources})
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cc)
add_library(emulated_kernels STATIC ${cuda_sources} ${emulator_sources})
target_link_libraries(emulated_kernels PUBLIC tfops_core)
add_library(emulated_interface OBJECT ${standalone_sources})
target_link_libraries(emulated_interface PUBLIC emulated_kernels)

add_library(tfops_emulated MODULE)
target_link_libraries(tfops_emulated PRIVATE emulated_interface)

# The op library with its GPU adapter over the emulator, for rehearsals.py.
if(TARGET tfops)
  set(adapter ${PROJECT_SOURCE_DIR}/cc/tensorflow/ops/gpu_kernels.cc)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/adapter_on_cpu.sed)
  add_custom_command(OUTPUT adapter_on_cpu.cc
    COMMAND sed -f ${script} ${adapter} > adapter_on_cpu.cc DEPENDS ${script} ${adapter} VERBATIM)
  add_library(tfops_emulated_ops MODULE EXCLUDE_FROM_ALL
    adapter_on_cpu.cc "$<FILTER:$<TARGET_OBJECTS:tfops>,EXCLUDE,gpu_kernels>")
  get_target_property(includes tfops INCLUDE_DIRECTORIES)
  get_target_property(options tfops COMPILE_OPTIONS)
  get_target_property(libraries tfops LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^(tfops_cuda|CUDA::.*)$")
  target_include_directories(tfops_emulated_ops PRIVATE ${includes})
  target_compile_options(tfops_emulated_ops PRIVATE ${options} -w)
  target_link_libraries(tfops_emulated_ops PRIVATE emulated_kernels ${libraries})
endif()

# The standalone library with one fault, which sed plants in a copy of `file`. Only `source` is
# compiled again, and linked ahead of the sound one. planted_faults.py checks that each is caught.
add_custom_target(planted_faults)
function(plant_fault name source file edit)
  set(overlay ${CMAKE_CURRENT_BINARY_DIR}/faults/${name})
  set(original ${PROJECT_SOURCE_DIR}/cc/cuda/${file})
  file(CONFIGURE OUTPUT ${overlay}/unit.cc CONTENT "#include \"cc/cuda/${source}\"\n")
  file(MAKE_DIRECTORY ${overlay}/cc/cuda)
  add_custom_command(OUTPUT ${overlay}/cc/cuda/${file}
    COMMAND sed ${edit} ${original} > ${overlay}/cc/cuda/${file} DEPENDS ${original} VERBATIM)
  set_source_files_properties(${overlay}/cc/cuda/${file} PROPERTIES HEADER_FILE_ONLY ON)
  compile_as_kernels(${overlay}/unit.cc)
  add_library(${name} MODULE EXCLUDE_FROM_ALL ${overlay}/unit.cc ${overlay}/cc/cuda/${file})
  target_include_directories(${name} BEFORE PRIVATE ${overlay})
  target_link_libraries(${name} PRIVATE emulated_interface)
  add_dependencies(planted_faults ${name})
endfunction()

plant_fault(wrong_tap gemm_cuda_cores.cu gemm_iterators.cuh "s/ \\* window.axes.i..dilation//")
plant_fault(row_past_end gemm_cuda_cores.cu gemm_iterators.cuh "s/row < rows/row <= rows/")
plant_fault(no_step_barrier gemm_cuda_cores.cu gemm_kernel.cuh "/__syncthreads.*This step/d")
plant_fault(early_copy_wait gemm_cuda_cores.cu gemm_kernel.cuh "s/kStages - 2/kStages - 1/")
plant_fault(no_sum_barrier sum_parts.cu sum_parts.cu "/__syncthreads/d")
plant_fault(misaligned_run transpose.cu transpose.cu "s/alignment >= 4 /alignment >= 1 /")
