"""A decoder of packs that follows docs/pack-format.md, and shares nothing with ckpt's own."""

import functools
import io
import itertools
import zlib

import numpy as np
import xxhash
import zstandard

CHUNK = 524_288
WIDTHS = [1, 1, 2, 4, 8, 2, 2, 4]
FLOAT16, BFLOAT16, FLOAT32 = 5, 6, 7


class Fields(io.BytesIO):
    def fixed(self, size):
        return int.from_bytes(self.read(size), "little")

    def number(self):
        byte = self.read(1)[0]
        return byte if byte < 128 else byte - 128 + (self.number() << 7)

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def sized(self):
        return self.read(self.number())

    def list(self, take):
        return [take() for _ in range(self.number())]

    def table(self):
        frequencies = []
        while sum(frequencies) < 4096:
            frequency = self.number()
            frequencies += [frequency] if frequency else [0] * (1 + self.number())
        return frequencies + [0] * (256 - len(frequencies))


def unframed(frame, size):
    return zstandard.ZstdDecompressor().decompress(frame, max_output_size=size)


def elements(data, kind):
    return np.frombuffer(data, f"<u{WIDTHS[kind]}")


def converted(words, old, new):
    if old == new:
        return words
    with np.errstate(all="ignore"):
        if old == FLOAT16:
            floats = words.view("<f2").astype("<f4")
        else:
            floats = (words.astype("<u4") << (16 if old == BFLOAT16 else 0)).view("<f4")
        floats = np.where(np.isnan(floats), np.float32(0), floats)
        if new == FLOAT16:
            return floats.astype("<f2").view("<u2")
    bits = floats.view("<u4")
    return bits if new == FLOAT32 else ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2")


class Lanes:
    """Takes a step for all 64 lanes at once."""

    def __init__(self, tables, stack):
        self.frequency = np.array(tables)
        self.start = self.frequency.cumsum(axis=1) - self.frequency
        self.symbol_at = np.array([np.repeat(np.arange(256), table) for table in tables])
        self.words = list(np.frombuffer(stack[:-256], "<u2"))
        self.x = np.frombuffer(stack[-256:], "<u4").astype(np.int64)

    def refill(self):
        for lane in np.flatnonzero(self.x < 65536)[::-1]:
            self.x[lane] = self.x[lane] << 16 | self.words.pop()

    def symbols(self, table):
        slot = self.x % 4096
        symbol = self.symbol_at[table, slot]
        self.x = self.frequency[table, symbol] * (self.x >> 12) + slot - self.start[table, symbol]
        self.refill()
        return symbol

    def bits(self, count):
        value, self.x = self.x % (1 << count), self.x >> count
        self.refill()
        return value

    def finish(self, rows, count):
        assert not self.words
        assert (self.x == 65536).all()
        return np.concatenate(rows)[:count]


def plane(body, n, seen):
    seen.add(("plane", kind := body.fixed(1)))
    if kind < 2:
        return np.frombuffer(body.read(n) if kind == 0 else body.read(1) * n, "u1")
    lanes = Lanes([body.table()], body.sized())
    return lanes.finish([lanes.symbols(0) for _ in range(0, n, 64)], n).astype("u1")


def planes(body, n, kind, seen):
    words = elements(np.stack([plane(body, n, seen) for _ in range(WIDTHS[kind])], axis=1).tobytes(), kind)
    return words >> 1 | words << (8 * WIDTHS[kind] - 1) if kind in (BFLOAT16, FLOAT32) else words


def differences(body, reference, kind):
    width = min(WIDTHS[kind], 4)
    reference, top = reference.view(f"<u{width}").astype(np.int64), 1 << (8 * width - 1)
    shift, lowest, count = body.numbers(3)
    lanes, rows = Lanes([body.table() for _ in range(count)], body.sized()), []
    for r in np.pad(reference, (0, -len(reference) % 64), "edge").reshape(-1, 64):
        sign, magnitude = r & top, r & (top - 1)
        token = lanes.symbols(np.clip((magnitude >> shift) - lowest, 0, count - 1))
        bucket = token >> 1
        k = np.maximum((bucket >> 2) - 1, 0)
        low = lanes.bits(np.minimum(k, 16))
        high = lanes.bits(np.maximum(k - 16, 0))
        distance = np.where(bucket < 4, bucket, 4 + bucket % 4) << k | high << 16 | low
        total = (magnitude + np.where(token % 2 == 0, distance, -distance - 1)) % (2 * top)
        rows.append(np.where(total < top, total, total ^ (top - 1)) ^ sign)
    return elements(lanes.finish(rows, len(reference)).astype(f"<u{width}").tobytes(), kind)


class Pack:
    """`read_base` gives the bytes of a base file by its name. `seen` gathers the codings that were met."""

    def __init__(self, data, read_base=None):
        self.data, self.seen = data, set()
        header = Fields(data[:24])
        assert (header.read(8), header.fixed(4)) == (bytes.fromhex("89434B5041434B0A"), 1)
        crc, size = header.fixed(4), header.fixed(8)
        assert zlib.crc32(data[24 : 24 + size]) == crc
        assert data[-24 - size :] == data[24 : 24 + size] + data[:24]
        index = Fields(data[24 : 24 + size])
        contents_size = index.number()
        self.read_contents(Fields(unframed(index.sized(), contents_size)), read_base)
        self.hashes = {name: index.read(16) for name, kind, _ in self.entries if kind == 0}
        offset, self.chunks = 24 + size, []
        for kind, count, _ in self.streams:
            self.chunks.append([])
            for _ in range(0, count * WIDTHS[kind], CHUNK):
                self.chunks[-1].append((offset, stored := index.fixed(4), index.fixed(4)))
                offset += stored
        assert (index.read(), offset) == (b"", len(data) - 24 - size)
        self.stream = functools.cache(self.stream)

    def read_contents(self, fields, read_base):
        def base_file():
            data = read_base(fields.sized().decode())
            assert (fields.number(), fields.read(16)) == (len(data), xxhash.xxh3_128_digest(data))
            assert fields.fixed(4) == zlib.crc32(
                b"".join(data[k * (len(data) // 8) :][:512] for k in range(8))
            )
            return data

        def stream():
            return fields.number(), fields.number(), fields.numbers([0, 1, 4][fields.number()])

        def entry():
            name, kind = fields.sized().decode(), fields.number()
            if kind == 0:
                return name, kind, (fields.numbers(4), fields.list(lambda: fields.numbers(3)))
            return name, kind, fields.number() if kind == 2 else None

        self.main, self.base_name, self.locations = fields.sized(), fields.sized(), fields.list(fields.sized)
        self.bases, self.labels = fields.list(base_file), fields.list(fields.sized)
        self.streams, self.entries = fields.list(stream), fields.list(entry)
        assert fields.read() == b""

    def reference(self, kind, count, numbers):
        if not numbers:
            return np.zeros(count, f"<u{WIDTHS[kind]}")
        if len(numbers) == 1:
            old, data = self.streams[numbers[0]][0], self.stream(numbers[0])
        else:
            file, offset, old, length = numbers
            data = self.bases[file][offset : offset + length * WIDTHS[old]]
        self.seen.add(("reference", "earlier" if len(numbers) == 1 else "base", old == kind))
        words = converted(elements(data, old), old, kind)[:count]
        return np.pad(words, (0, count - len(words)))

    def chunk(self, stored, kind, reference):
        assert zlib.crc32(stored[:-4]) == int.from_bytes(stored[-4:], "little")
        body, n = Fields(stored[:-4]), len(reference)
        method, coded = body.fixed(1), body.number()
        self.seen |= {("method", method), ("types", kind, coded)}
        reference = converted(reference, kind, coded)
        words = [
            lambda: elements(body.read(), coded),
            lambda: elements(unframed(body.read(), n * WIDTHS[coded]), coded),
            lambda: planes(body, n, coded, self.seen),
            lambda: reference,
            lambda: differences(body, reference, coded),
        ][method]()
        assert (len(words), body.read()) == (n, b"")
        return converted(words, coded, kind).tobytes()

    def stream(self, index):
        kind, count, numbers = self.streams[index]
        reference, step, parts = self.reference(kind, count, numbers), CHUNK // WIDTHS[kind], []
        for first, (offset, size, crc) in zip(itertools.count(0, step), self.chunks[index]):
            parts.append(self.chunk(self.data[offset : offset + size], kind, reference[first : first + step]))
            assert zlib.crc32(parts[-1]) == crc
        return b"".join(parts)

    def files(self):
        """The bytes of each file, and of each link to one, by its name."""
        found = {}
        for name, kind, details in self.entries:
            if kind == 2 and self.entries[details][1] == 0:
                found[name] = found[self.entries[details][0]]
            if kind != 0:
                continue
            (_, _, rest, spare), placements = details
            assert not spare or self.stream(spare - 1) == self.stream(rest - 1)
            rest = io.BytesIO(self.stream(rest - 1) if rest else b"")
            found[name] = (
                b"".join(rest.read(gap) + self.stream(stream) for gap, stream, _ in placements) + rest.read()
            )
            assert xxhash.xxh3_128_digest(found[name]) == self.hashes[name]
        return found
