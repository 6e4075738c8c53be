cmake_minimum_required(VERSION 3.24)
project(learner CXX)

find_package(ckpt 0.1 REQUIRED COMPONENTS train)

add_executable(learner learner.cpp)
target_link_libraries(learner PRIVATE ckpt::train)
