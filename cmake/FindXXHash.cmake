ckpt_find_plain_library(XXHash xxhash.h xxhash)
