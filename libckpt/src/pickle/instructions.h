#pragma once

#include <cstdint>
#include <string>

#include "io/cursor.h"

namespace ckpt {

/// The opcodes of pickle protocols 0 to 5, under the names that Python's pickletools gives them.
enum class Op : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  float_text = 'F',
  int_text = 'I',
  binint = 'J',
  binint1 = 'K',
  long_text = 'L',
  binint2 = 'M',
  none = 'N',
  persid = 'P',
  binpersid = 'Q',
  reduce = 'R',
  string = 'S',
  binstring = 'T',
  short_binstring = 'U',
  unicode = 'V',
  binunicode = 'X',
  append = 'a',
  build = 'b',
  global = 'c',
  dict = 'd',
  empty_dict = '}',
  appends = 'e',
  get = 'g',
  binget = 'h',
  inst = 'i',
  long_binget = 'j',
  list = 'l',
  empty_list = ']',
  obj = 'o',
  put = 'p',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  empty_tuple = ')',
  setitems = 'u',
  binfloat = 'G',
  binbytes = 'B',
  short_binbytes = 'C',
  proto = 0x80,
  newobj,
  ext1,
  ext2,
  ext4,
  tuple1,
  tuple2,
  tuple3,
  newtrue,
  newfalse,
  long1,
  long4,
  short_binunicode,
  binunicode8,
  binbytes8,
  empty_set,
  additems,
  frozenset,
  newobj_ex,
  stack_global,
  memoize,
  frame,
  bytearray8,
  next_buffer,
  readonly_buffer,
};

/// An opcode with its operand. Opcodes that differ only in how they spell the operand come as one of them:
/// binint, binfloat, long1, binstring, binunicode, binbytes, binget, binput and global.
struct Instruction {
  Op op;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;  ///< of a global: its module, a line break and its name
};

/// A counted string longer than `longest_read` is skipped, and `integer` gives its length.
Instruction read_instruction(Cursor& cursor, std::uint64_t longest_read);

}  // namespace ckpt
