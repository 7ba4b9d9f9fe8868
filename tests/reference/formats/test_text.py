"""Bytes as editors save them become the text that was typed."""

import os
import tracemalloc

import pytest

from batchlab_reference.errors import InputError
from batchlab_reference.formats.text import MIB, decode, read_bytes

LINES = ["a: \u221221%\n", "share\u22480.99\n", "# пропускная\na=1", "# \U0001f680\na=1", "Ñ,Ç\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", LINES)
def test_short_lines_of_unicode(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["speedup=2.38\u00d7 # \u201cok\u201d\n", "id,name\n1,Zoë\n"])
def test_encodings_without_a_byte_order_mark(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis"])
def test_a_comment_in_another_code_page_costs_nothing(encoding):
    assert decode("# 重量、速度\nslot_util=0.29\n".encode(encoding), "f").endswith(
        "\nslot_util=0.29\n"
    )


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", b"\0\1\2", b"\1\2", b"%PDF-1.4", b"{\\rtf1 a=1}"],
)
def test_binary_is_refused(data):
    with pytest.raises(InputError, match="f: the file is binary"):
        decode(data, "f")


def test_a_file_past_its_limit_is_refused_unread(tmp_path):
    (path := tmp_path / "big").touch()
    os.truncate(path, 256 * MIB + 1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="too large"):
            read_bytes(path, 256 * MIB)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


def test_all_of_a_long_file_decides_its_encoding():
    assert decode(("a" * 300_000 + "Łukasz").encode(), "f").endswith("Łukasz")
