# On the host:   cmake -S . -B build && cmake --build build
# For Android:   add -DCMAKE_TOOLCHAIN_FILE=$ANDROID_NDK_HOME/build/cmake/android.toolchain.cmake
#                    -DANDROID_ABI=arm64-v8a -DANDROID_PLATFORM=android-27
cmake_minimum_required(VERSION 3.18)
project(nnconv C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)
if(ANDROID)
  # Newer phones have pages of 16 KB.
  add_link_options(-Wl,-z,max-page-size=16384)
endif()

add_library(nnconv STATIC nnconv.c)
target_include_directories(nnconv PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(nnconv PUBLIC ${CMAKE_DL_LIBS})

add_executable(nnconv-run run.c)
target_link_libraries(nnconv-run PRIVATE nnconv)

# The NDK has jni.h in its sysroot. Only the headers are needed, so a headless JDK will do.
if(NOT CMAKE_CROSSCOMPILING)
  find_program(JAVAC javac)
  if(JAVAC AND NOT JAVA_HOME AND NOT DEFINED ENV{JAVA_HOME})
    # FindJNI knows only a few places by itself.
    get_filename_component(JAVAC_FILE "${JAVAC}" REALPATH)
    get_filename_component(JAVA_HOME "${JAVAC_FILE}/../.." ABSOLUTE)
  endif()
  find_package(JNI QUIET)
endif()
if(ANDROID OR (JAVA_INCLUDE_PATH AND JAVA_INCLUDE_PATH2))
  add_library(nnconv_jni SHARED android/src/main/cpp/nnconv_jni.c)
  target_link_libraries(nnconv_jni PRIVATE nnconv)
  if(NOT ANDROID)
    target_include_directories(nnconv_jni PRIVATE "${JAVA_INCLUDE_PATH}" "${JAVA_INCLUDE_PATH2}")
  endif()
endif()
