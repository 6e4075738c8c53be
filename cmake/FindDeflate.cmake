ckpt_find_plain_library(Deflate libdeflate.h deflate)
