# What building the toolkit (libckpt, converters, ckpt) takes. ./dev installs it.
name: ckpt
channels:
  - conda-forge
dependencies:
  - cxx-compiler=2.0
  - gxx=15
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - cli11=2.7
  - fmt=12.1
  - hdf5=2.2=nompi*
  - libarchive=3
  - libcurl=8
  - libdeflate=1.25
  - libhwy=1.4
  - nlohmann_json=3.12
  - openssl=3
  - pcre2=10
  - tbb-devel=2023.1
  - utfcpp=4
  - xxhash=0.8
  - zlib=1.3
  - zstd=1.5
