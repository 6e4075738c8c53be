# Added to ../environment.yml for the trainer on NVIDIA GPUs, and its tests. About 6 GB.
name: ckpt
channels:
  - conda-forge
dependencies:
  - libtorch=2.10.*=cuda*
  - cuda-version=13.0
  - cuda-nvcc
  - cuda-libraries-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - nccl
  - libsentencepiece=0.2
  - mpich=4
  - yaml-cpp=0.8
  - gtest=1.18
