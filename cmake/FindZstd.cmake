ckpt_find_plain_library(Zstd zstd.h zstd)
