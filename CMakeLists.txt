cmake_minimum_required(VERSION 3.22)
project(chordwalk VERSION 0.2.0 LANGUAGES CXX)

option(CHORDWALK_PYTHON "Build the Python extension" OFF)
option(CHORDWALK_INSTALL "Install the C++ library and its CMake package" ${PROJECT_IS_TOP_LEVEL})

if(MSVC)
  message(FATAL_ERROR "chordwalk needs the vector extensions and options of GCC or Clang.")
endif()

find_package(Threads REQUIRED)

function(chordwalk_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  if(NOT CHORDWALK_PYTHON)
    # A simulator's flags reach these sources. With no build type the walks would crawl, and
    # -ffast-math would remove the checks for NaN and infinity.
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O3> -fno-fast-math)
  endif()
  # A fused multiply-add rounds differently, and a seed must give the same draws everywhere.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fno-math-errno -Wall -Wextra)
  # Link-time optimisation could move AVX-512 code into functions that every processor runs.
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF CXX_SCAN_FOR_MODULES OFF)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/src/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpp/src/kernels/")
if(CHORDWALK_PYTHON)
  list(FILTER sources EXCLUDE REGEX "/cpp/src/embedding/") # Python has its own loop and files.
endif()

add_library(chordwalk STATIC ${sources})
add_library(chordwalk::chordwalk ALIAS chordwalk)
chordwalk_configure(chordwalk)
target_link_libraries(chordwalk PUBLIC Threads::Threads)

# The kernels are compiled once for each instruction set; the library picks one at run time.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(APPEND instruction_sets avx2 avx512)
endif()
set(flags_avx2 -mavx2)
set(flags_avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw)
foreach(set IN LISTS instruction_sets)
  add_library(chordwalk_${set} OBJECT ${kernels})
  chordwalk_configure(chordwalk_${set})
  target_compile_definitions(chordwalk_${set} PRIVATE CHORDWALK_TARGET=${set})
  target_compile_options(chordwalk_${set} PRIVATE ${flags_${set}})
  target_sources(chordwalk PRIVATE $<TARGET_OBJECTS:chordwalk_${set}>)
endforeach()

if(CHORDWALK_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 3.0 CONFIG REQUIRED)
  file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  chordwalk_configure(_core)
  # The binding only converts, so it is built for size and a quick install.
  target_compile_options(_core PRIVATE -O1)
  target_link_libraries(_core PRIVATE chordwalk)
  install(TARGETS _core DESTINATION chordwalk)
elseif(CHORDWALK_INSTALL)
  include(cmake/package.cmake)
endif()
