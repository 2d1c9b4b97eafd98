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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Il a été très déçu, mais il reviendra à Noël avec son garçon.", "cp1252"),
        ("Příští čtvrtek půjdeme společně k řece.", "cp1250"),
        ("Jutro pójdziemy łodzią na wyspę.", "iso8859-2"),
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        ("Αύριο θα πάμε μαζί στη θάλασσα.", "cp1253"),
        ("Yarın sabah köprüde buluşacağız.", "cp1254"),  # noqa: RUF001
        ("سنذهب غدا إلى المدرسة معا", "cp1256"),
        ("내일 아침에 다리에서 만나요.", "cp949"),
        ("我們明天早上在橋上見面。", "big5"),
    ],
)
def test_a_code_page_is_read_and_named(read, text, encoding, caplog):
    text = f"1\n00:00:00,500 --> 00:00:02,500\n{text}\n"
    assert read(text.encode(encoding)) == text
    assert "a.txt: not valid UTF-8, so read as " in caplog.text


@pytest.mark.parametrize("stray", [b"\x92", b"\xe9", b"\xff", b"\x81"])
def test_a_stray_byte_is_reported_and_costs_no_line(read, stray, caplog):
    lines = read(b"a,a dog runs\nz,it" + stray + b"s late\n").splitlines()
    assert lines[0] == "a,a dog runs" and lines[1].endswith(" late")
    assert "not valid UTF-8" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_joined_files_lose_their_marks(read, encoding):
    assert read("a,one\r\n".encode(encoding) + "b,two\r".encode(encoding)) == "a,one\nb,two\n"


def test_an_empty_file_is_empty_text(read, caplog):
    assert read(b"") == "" and not caplog.text


def test_what_is_not_text_is_refused(read):
    with pytest.raises(CutlineError, match=r"a\.txt: not text"):
        read(bytes(range(256)))
