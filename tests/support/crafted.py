"""Files that no library would write, built from their bytes."""

import json
import struct
import zipfile
import zlib


def integer(number):
    return b"\x8a\x09" + number.to_bytes(9, "little", signed=True)


def integers(numbers):
    return b"(" + b"".join(map(integer, numbers)) + b"t"


def text(words):
    data = words if isinstance(words, bytes) else words.encode()
    return b"X" + struct.pack("<I", len(data)) + data


def put(slot):
    return b"r" + struct.pack("<I", slot)


def get(slot):
    return b"j" + struct.pack("<I", slot)


def tensor(shape=(1,), strides=None, stored=1):
    """A float32 view of the storage 0."""
    storage = (
        b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu") + integer(stored) + b"tQ"
    )
    view = b"K\0" + integers(shape) + integers(strides or [0] * len(shape))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"\x89NtR"


def mapping(**entries):
    return b"}(" + b"".join(text(key) + value for key, value in entries.items()) + b"u"


def batched(item, count):
    """A list, appended to a thousand at a time as Python does it."""
    return b"]" + (b"(" + item * 1000 + b"e") * (count // 1000) + b"(" + item * (count % 1000) + b"e"


def torch_file(path, root, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        archive.writestr("a/data.pkl", b"\x80\2" + root + b".")
        archive.writestr("a/data/0", struct.pack("<f", 1))
    return path


def deflate_bomb(prefix, mebibytes):
    """A deflate stream of `prefix` and then zeros, with its plain size."""
    packer = zlib.compressobj(9, zlib.DEFLATED, -15)
    head = packer.compress(prefix) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + block * mebibytes + packer.flush(), len(prefix) + (mebibytes << 20)


def raw_zip(path, entries):
    """Each entry is a deflate stream with its declared size, and has no checksum."""
    body = directory = b""
    for name, (stream, size) in entries.items():
        common = struct.pack("<5H3I2H", 20, 0, 8, 0, 0, 0, len(stream), size, len(name), 0)
        directory += b"PK\1\2\0\0" + common + bytes(10) + struct.pack("<I", len(body)) + name.encode()
        body += b"PK\3\4" + common + name.encode() + stream
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(entries), len(entries), len(directory), len(body), 0)
    path.write_bytes(body + directory + end)
    return path


def safetensors_file(path, header, data=b"", length=None):
    header = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", length or len(header)) + header + data)
    return path


def npy_file(path, shape, data=b""):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}).encode()
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data)
    return path


def gguf_file(path, shape=(1,), value=b"\0\0\0\0\0", tensors=1):
    """One metadata entry, whose `value` starts with its type, and one float32 tensor."""
    name = struct.pack("<Q", 1) + b"a"
    header = b"GGUF" + struct.pack("<IQQ", 3, tensors, 1) + name + value
    header += name + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, 0)
    path.write_bytes(header + bytes(-len(header) % 32 + 4))
    return path
