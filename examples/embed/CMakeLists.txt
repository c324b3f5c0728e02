cmake_minimum_required(VERSION 3.22)
project(braking LANGUAGES CXX)

# Three ways to get the library. Your own project needs only one of them.
if(CHORDWALK_SOURCE) # A copy of the source tree.
  add_subdirectory(${CHORDWALK_SOURCE} chordwalk)
elseif(CHORDWALK_GIT) # The address of a repository, or the path of a clone.
  include(FetchContent)
  FetchContent_Declare(chordwalk GIT_REPOSITORY ${CHORDWALK_GIT} GIT_TAG HEAD)
  FetchContent_MakeAvailable(chordwalk)
else() # An installed copy, under CMAKE_PREFIX_PATH.
  find_package(chordwalk 0.2 REQUIRED)
endif()

add_executable(braking braking.cpp)
target_link_libraries(braking PRIVATE chordwalk::chordwalk)
target_compile_options(braking PRIVATE -Wall -Wextra -Wpedantic -Wconversion)
