# Added to ../environment.yml for the GUI, the trainer, the tests and the linters.
name: ckpt
channels:
  - conda-forge
dependencies:
  - qt6-main=6.12
  - libgl-devel
  - libtorch=2.10.*=cpu*
  - libsentencepiece=0.2
  - mpich=4
  - yaml-cpp=0.8
  - nanobind=2
  - python=3.12
  - gtest=1.18
  - benchmark=1.9
  - clang-tools=22.1
  - clang-22=22.1
