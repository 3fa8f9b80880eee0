# Builds against an installed Tilesmith:
#   cmake -S . -B build && cmake --build build && build/pairwise_distances exported
cmake_minimum_required(VERSION 3.25)
project(PairwiseDistances LANGUAGES CXX)

find_package(Tilesmith 0.1 REQUIRED)

add_executable(pairwise_distances main.cpp)
target_link_libraries(pairwise_distances PRIVATE Tilesmith::Tilesmith)
