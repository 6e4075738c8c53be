ckpt_find_plain_library(Highway hwy/highway.h hwy)
