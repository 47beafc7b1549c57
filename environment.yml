# What Lockstep and its tests need, but for CUDA. It needs no root: see docs/install.md.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - binutils
  - cmake>=3.22
  - make
  - ninja
  - ccache
  - pkg-config
  # Its threads must be OpenMP's, as Lockstep's are.
  - onednn=*=omp*
  - libhwy
  - tomlplusplus
  - cli11
  - nlohmann_json
  - simdjson
  - fmt
  - xxhash
  - pcre2
  - libutf8proc
  - zlib
  - zstd
  - libcurl
  - openssl
  - cpp-httplib
  - openmpi
  # As in scripts/arrow.sh.
  - libparquet=24
  - gtest
  - gmock
  - libboost-devel
