import gzip
import os
import stat
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfmonad as tm
from tfmonad import errors, proto
from tfmonad.io import framing

COMPRESSIONS = [None, "gzip", "zlib"]
RECORDS = [b"", b"\0", b"first", np.random.default_rng(0).bytes(1_200_000), bytes(70_000), b"z"]
WORDS = [b"alpha", b"beta", b"gamma"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données [1] *.tfrecord"


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
def test_both_directions_against_tensorflow(tf, tmp_path, compression, records):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    kind = (compression or "").upper()
    assert tm.write_records(ours, iter(records), compression) == len(records)
    assert list(tf.data.TFRecordDataset(ours, kind).as_numpy_iterator()) == records
    with tf.io.TFRecordWriter(theirs, kind) as writer:
        for record in records:
            writer.write(record)
    assert list(tm.read_records(theirs, kind)) == records


@given(st.lists(st.binary(max_size=300)), st.sampled_from(COMPRESSIONS))
def test_files_joined_end_to_end_read_as_one(tmp_path_factory, records, compression):
    path = tmp_path_factory.mktemp("joined") / "file"
    tm.write_records(path, records, compression)
    path.write_bytes(path.read_bytes() * 2)
    assert list(tm.read_records(path, compression)) == records * 2


def test_every_cut_and_flipped_byte_names_the_file_and_the_offset(path):
    tm.write_records(path, WORDS)
    whole, starts = path.read_bytes(), [0, 21, 41]
    for i in range(len(whole)):
        index = sum(start <= i for start in starts) - 1
        damaged = {"corrupt": whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :]}
        if i not in starts:
            damaged["truncated"] = whole[:i]
        for cause, data in damaged.items():
            path.write_bytes(data)
            found = []
            with pytest.raises(
                errors.DataLoss, match=f"offset {starts[index]} .*{cause}"
            ) as caught:
                found.extend(tm.read_records(path))
            assert path.name in str(caught.value)
            assert found == WORDS[:index]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_damaged_compressed_file_is_never_a_short_one(path, compression):
    tm.write_records(path, WORDS, compression)
    whole = path.read_bytes()
    for data in [whole[:i] for i in range(1, len(whole))] + [whole[:-1] + b"?", whole + b"junk"]:
        path.write_bytes(data)
        with pytest.raises(errors.DataLoss, match=r"truncated|corrupt"):
            list(tm.read_records(path, compression))


@pytest.mark.parametrize("written", COMPRESSIONS)
def test_the_wrong_compression_is_told_the_right_one(path, written):
    tm.write_records(path, WORDS, written)
    for asked in set(COMPRESSIONS) - {written}:
        with pytest.raises(errors.DataLoss, match=f"compression={written!r}"):
            list(tm.read_records(path, asked))


def test_a_plain_file_that_starts_like_a_compressed_one_is_read(path):
    tm.write_records(path, [bytes(0x088B1F)])
    assert path.read_bytes().startswith(b"\x1f\x8b\x08")
    assert [len(record) for record in tm.read_records(path)] == [0x088B1F]


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("length", [2**30, 2**64 - 1])
def test_a_claimed_length_allocates_nothing(path, compression, length):
    data = framing.header(length) + b"short"
    path.write_bytes(gzip.compress(data) if compression else data)

    def read():
        with pytest.raises(errors.DataLoss, match="truncated"):
            list(tm.read_records(path, compression))

    assert peak_memory(read) < 4e6


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_memory_does_not_grow_with_the_file(path, compression):
    def copy():
        tm.write_records(path, (bytes(10_000) for _ in range(2000)), compression)
        assert tm.write_records(path, tm.read_records(path, compression), compression) == 2000

    assert peak_memory(copy) < 2e6


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    def broken():
        yield bytes(200_000)
        raise FileNotFoundError("the user's own")

    tm.write_records(path, WORDS)
    with pytest.raises(FileNotFoundError, match="the user's own"):
        tm.write_records(path, broken())
    assert list(tm.read_records(path)) == WORDS
    assert list(path.parent.iterdir()) == [path]


def test_a_rewrite_keeps_links_and_permissions(path):
    link = path.with_name("link")
    tm.write_records(path, WORDS)
    path.chmod(0o600)
    link.symlink_to(path)
    tm.write_records(link, [bytearray(b"new"), memoryview(b"er")])
    assert link.is_symlink()
    assert list(tm.read_records(path)) == [b"new", b"er"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_is_streamed_through(path):
    os.mkfifo(path)
    writer = threading.Thread(target=tm.write_records, args=(path, RECORDS), daemon=True)
    writer.start()
    assert list(tm.read_records(path)) == RECORDS
    writer.join()
    assert path.is_fifo()


def test_a_file_may_grow_while_it_is_read(path):
    tm.write_records(path, WORDS)
    reader = tm.read_records(path)
    assert next(reader) == WORDS[0]
    with path.open("ab") as file:
        file.writelines(framing.frame(b"late"))
    assert list(reader) == [*WORDS[1:], b"late"]


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda p: tm.read_records(p), errors.NotFound, "données"),
        (lambda p: list(tm.read_records(p.parent)), errors.FailedPrecondition, "directory"),
        (lambda p: list(tm.read_records(__file__)), errors.DataLoss, "no TFRecord file"),
        (lambda p: tm.read_records([p]), tm.BuildError, "takes a path"),
        (lambda p: tm.read_records(p, "lz4"), tm.BuildError, "'gzip', 'zlib' or None"),
        (lambda p: tm.write_records(p / "x", []), errors.NotFound, "données"),
        (lambda p: tm.write_records(p.parent, []), errors.FailedPrecondition, "directory"),
        (lambda p: tm.write_records(p, b"one"), tm.BuildError, "list or a stream"),
        (lambda p: tm.write_records(p, [b"", "a"]), tm.BuildError, "index 1.*encode"),
        (lambda p: tm.write_records(p, [proto.Example()]), tm.BuildError, "SerializeToString"),
    ],
)
def test_mistakes_name_their_cause(path, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(path)
    assert not list(path.parent.iterdir())
