import pytest

from pipeline.errors import CutlineError
from pipeline.text_files import read_text

WESTERN = "a,a naïve man pays £5 at the “café”\n"
RUSSIAN = "a,мужчина режет хлеб\nb,собака бежит по пляжу\n"


@pytest.fixture
def read(tmp_path):
    def text(data):
        (tmp_path / "a.txt").write_bytes(data)
        return read_text(tmp_path / "a.txt")

    return text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_is_read_as_it_is(read, encoding, caplog):
    text = f"{WESTERN}{RUSSIAN}c,how cafÃ© looks when garbled\n"
    assert read(text.encode(encoding)) == text and not caplog.text


@pytest.mark.parametrize(("text", "encoding"), [(WESTERN, "cp1252"), (RUSSIAN, "cp1251")])
def test_a_code_page_is_read_and_named(read, text, encoding, caplog):
    assert read(text.encode(encoding)) == text
    assert f"a.txt: not valid UTF-8, so read as Windows-{encoding[2:]}" in caplog.text


@pytest.mark.parametrize("stray", [b"\x92", b"\xe9", b"\xff", b"\x81"])
@pytest.mark.parametrize("text", ["a,a café\n", WESTERN * 30, RUSSIAN])
def test_one_stray_byte_spoils_no_other_line(read, text, stray):
    assert read(text.encode() + b"z,it" + stray + b"s late\n").startswith(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_joined_files_lose_their_marks(read, encoding):
    assert read("a,one\r\n".encode(encoding) + "b,two\r".encode(encoding)) == "a,one\nb,two\n"


def test_an_empty_file_is_empty_text(read, caplog):
    assert read(b"") == "" and not caplog.text


def test_what_is_not_text_is_refused(read):
    with pytest.raises(CutlineError, match=r"a\.txt: not text"):
        read(bytes(range(256)))
