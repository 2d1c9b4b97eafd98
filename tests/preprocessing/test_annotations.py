import contextlib
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import read_rows

PAIRS = [("007", "a café, at night"), ("-x1", 'she says "hi"; he waves'), ("007", "two dogs")]
CSV = 'video,caption\n007,"a café, at night"\n-x1,"she says ""hi""; he waves"\n007,two dogs\n'
OBJECTS = [{"video_id": clip, "caption": text, "id": 9} for clip, text in PAIRS]


@pytest.fixture
def read(tmp_path):
    def pairs(content, name="captions.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return sorted((row.clip, row.caption) for row in read_rows(tmp_path / name))

    return pairs


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("é", "e\u0301"),
        *(table([("video", "caption"), *PAIRS], delimiter) for delimiter in ";\t"),
        *(table(PAIRS, delimiter) for delimiter in ",;\t"),
        *(table([pair[::-1] for pair in PAIRS], delimiter) for delimiter in ",;\t|"),
        table([(text, f"{clip}.mp4", "") for clip, text in PAIRS], ";"),
        "".join(f"{text} {clip}\n" for clip, text in PAIRS),
        CSV.replace("video,caption", "File Name, DESCRIPTION "),
        "My videos, 2026\n\n" + CSV,
        CSV.replace("\n-x1", "\n\n,\n-x1"),
        CSV.replace("at night", "at\r\nnight"),
        CSV.replace("007,", "007.MP4,"),
        table([("Caption", "notes", "Clip"), *((text, "x", clip) for clip, text in PAIRS)]),
        table([("id", "caption 1", "caption 2"), (*PAIRS[0], PAIRS[2][1]), (*PAIRS[1], "")]),
        "# A comment\n#\n\n" + "".join(f"{clip} {text}\n" for clip, text in PAIRS),
        "".join(f"{clip}\t{text}\n" for clip, text in PAIRS),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
        json.dumps({"images": [], "annotations": OBJECTS}),
        json.dumps({"007": [PAIRS[0][1], PAIRS[2][1]], "-x1.avi": PAIRS[1][1]}),
    ],
)
def test_every_form_gives_the_same_captions(read, content):
    assert read(content) == sorted(PAIRS)


@pytest.mark.parametrize(
    ("content", "pairs"),
    [
        ("clip 1.mp4,a man cuts", [("clip 1", "a man cuts")]),
        ("a man cuts,clip 1.mp4", [("clip 1", "a man cuts")]),
        ("dogs\tday 1/a.MOV", [("day 1/a", "dogs")]),
        ("a man cuts bread, a.mp4", [("a", "a man cuts bread")]),
        ("2 men cut bread a.mp4\nrain b.mp4", [("a", "2 men cut bread"), ("b", "rain")]),
        ("a boat at sea,boat\na red car,car", [("boat", "a boat at sea"), ("car", "a red car")]),
        ("一只狗在跑,vid1\n下雨了,vid2", [("vid1", "一只狗在跑"), ("vid2", "下雨了")]),
        ("vid1 a tall man cuts, fast", [("vid1", "a tall man cuts, fast")]),
        ("a.mp4,a file named b.mp4", [("a", "a file named b.mp4")]),
        ("my clip.MOV; a man, a dog", [("my clip", "a man, a dog")]),
        ("clip 1,a man cuts\nclip 2,a dog", [("clip 1", "a man cuts"), ("clip 2", "a dog")]),
        ("my clip.mp4 a man, a dog", [("my clip", "a man, a dog")]),
        ('a,"a form with name, id, text"\nb,x', [("a", "a form with name, id, text"), ("b", "x")]),
        ("a\ta file, text, video\nb\tx", [("a", "a file, text, video"), ("b", "x")]),
        ("a.mp4;sound, video, text\nb.mp4;x", [("a", "sound, video, text"), ("b", "x")]),
        ("a;sound, video, text\nb;x", [("a", "sound, video, text"), ("b", "x")]),
        ("1,video\n2,a key", [("1", "video"), ("2", "a key")]),
        ("v1 a box, a file, text\nv2 a dog", [("v1", "a box, a file, text"), ("v2", "a dog")]),
        ("video,2024 was wet\nb,x", [("b", "x"), ("video", "2024 was wet")]),
        ('id\ttext\na\t"Stop" says a sign', [("a", '"Stop" says a sign')]),
        ('id\ttext\na\t"Go\nb\tx\nc\ta 5"', [("a", '"Go'), ("b", "x"), ("c", 'a 5"')]),
        ('id\ttext\na\t"two\nlines"\nb\tx', [("a", "two lines"), ("b", "x")]),
        ('{"video": "a", "text": "x"}', [("a", "x")]),
        ('{"id": 7, "sentences": ["x", "y"]}\n', [("7", "x"), ("7", "y")]),
        ('[{"id": "a", "text": "x"}]\n\ufeff[{"id": "b", "text": "y"}]', [("a", "x"), ("b", "y")]),
        ("\ufeffid,text\na,x\n\ufeffid,text\nb,y\n", [("a", "x"), ("b", "y")]),
        ("video,prediction,reference\na,x,y", [("a", "y")]),
    ],
)
def test_what_looks_like_something_else(read, content, pairs):
    assert read(content) == pairs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("clip 1, a man cuts\n", "could end at the first space"),
        ('{"a": {"timestamps": [[0, 1]], "sentences": ["x", "y"]}}', "1 timestamps for 2"),
        ("video,caption\na,one\nb,a dog, running\n", "line 3.*quotes"),
        ('video,caption\na,"never closed\nb,two\n', "line 2.*quote"),
        ("video,caption\n,no id\n", "line 2.*without a clip id"),
        ("video,split\na,train\n", "line 1.*name one caption"),
        ("a,b,c\n", "line 1.*header"),
        ("a\tone\nb two\n", "line 2.*tab"),
        (f"video,caption\na,{'word ' * 500}\n", "line 2.*limit"),
        ('{"a": "one", "a": "two"}', "'a' appears twice"),
        ('[{"id": "a", "caption": "one"},\n{', "line 2.*JSON"),
        ('[{"id": "a"}]', "entry 1"),
        ("[" * 100_000, "nested"),
        ("<html>Forbidden</html>", "HTML"),
        (b"PK\x03\x04", "CSV"),
        ("", "no captions"),
    ],
)
def test_what_is_ambiguous_names_the_place_and_cause(read, content, message):
    with pytest.raises(CutlineError, match=f"captions.csv: .*{message}"):
        read(content)


WORDS = st.text(
    st.characters(categories=["Lo", "Nd"], max_codepoint=0x08FF) | st.sampled_from(',;"'),
    min_size=1,
)


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.from_regex(r"[-0-9a-z_]{1,6}", fullmatch=True), WORDS), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(read, rows, delimiter, encoding):
    assert read(table([("id", "caption"), *rows], delimiter).encode(encoding)) == sorted(rows)


@given(st.lists(st.sampled_from([*',;\t\n"{}[]: #\0', "id", "caption", '"id"', "1", "é", "null"])))
def test_any_text_is_read_or_refused_cleanly(read, pieces):
    with contextlib.suppress(CutlineError):
        assert all(clip for clip, _ in read("".join(pieces)))
