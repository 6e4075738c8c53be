# The programs that tests and benchmarks compare ckpt with. The product never uses them.
name: ckpt-reference
channels:
  - conda-forge
dependencies:
  - fairseq=0.12.3
  - pytorch=2.10.*=cpu*
  - torchvision=0.26.*=cpu*
  - transformers=5.9
  - safetensors=0.7
  - h5py=3.16
  - llama.cpp=*=cpu*
  - sentencepiece=0.2
  - setuptools<70
  - pip
  - psutil=7
  - pytest=9.1
  - pytest-xdist=3
  - mypy=1.20
  - ruff=0.16
