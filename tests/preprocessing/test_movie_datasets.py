import pytest

from pipeline.errors import CutlineError
from preprocessing.datasets import load_dataset, mpii_md, mvad

A, B, C = (
    f"{movie}_00.00.01.000-00.00.03.500" for movie in ("0001_Red_Kite", "1002_Fog", "1003_Up")
)
SPLIT = "0001_Red_Kite\ttraining\r\n1002_Fog\tvalidation\r\n1003_Up\ttest\r\n"
CAPTIONS = f'{A}\tSomeone waves, slowly.\n{A}\t"Stop," reads a sign.\n{B}\tRain.\n{C}\tA van.\n'
TIMES = "\t00.00.01.000\t00.00.03.500" * 2
SPAN = "00:00:01,000 --> 00:00:03,500"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def cues(*pairs):
    return "".join(f"{clip}\n{SPAN}\n{text}\n\n" for clip, text in pairs)


def contents(dataset):
    return {clip.id: (clip.split, *clip.captions) for clip in dataset.clips}


def test_mpii_md_as_distributed(tmp_path, monkeypatch):
    files = {
        "annotations/annotations-someone.csv": CAPTIONS,
        "annotations/annotations-original.csv": f"{A}\tMara waves.\n",
        "annotations/dataSplit.txt": SPLIT,
        f"jpgAllFrames/0001_Red_Kite/{A}/0001.jpg": "",
        f"jpgAllFrames/1002_Fog/{B}/0001.jpg": "",
        f"avi/1002_Fog/{B}.avi": "",
        f"avi/1003_Up/{C}.avi": "",
    }
    monkeypatch.setattr(mpii_md, "STANDARD_COUNTS", (2, 1, 1))
    dataset = load_dataset("mpii-md", write(tmp_path, files))
    assert contents(dataset) == {
        A: ("train", "Someone waves, slowly.", '"Stop," reads a sign.'),
        B: ("val", "Rain."),
        C: ("test", "A van."),
    }
    assert [clip.video.name for clip in dataset.clips] == [A, f"{B}.avi", f"{C}.avi"]
    assert dataset.problems == ()


def test_inspect_shows_what_is_not_standard(tmp_path, cutline):
    write(tmp_path, {"annotations-original.csv": CAPTIONS, "dataSplit.txt": SPLIT.split("1003")[0]})
    out = cutline("inspect", "--dataset=mpii-md", "--data-dir", tmp_path).out
    assert "1 captions left out, because their movies have no split: 1003_Up" in out
    assert "keeps characters' names" in out
    assert "2 / 1 / 0 captions" in out and "56,861 / 4,930 / 6,584" in out


def test_lsmdc_takes_the_newest_edition(tmp_path):
    files = {
        "LSMDC15_annos_training.csv": f"{A}{TIMES}\tOld words.\n",
        "LSMDC16_annos_training.csv": f"{A}{TIMES}\tSOMEONE waves.\n{A}{TIMES}\t\n",
        "LSMDC16_annos_val.csv": f'{B}{TIMES}\t"It reads ""Up""."\t\n',
        "LSMDC16_annos_blindtest.csv": f"{C}{TIMES}\n",
    }
    dataset = load_dataset("mpii-md", write(tmp_path, files))
    assert contents(dataset) == {A: ("train", "SOMEONE waves."), B: ("val", 'It reads "Up".')}
    for words in "not MPII-MD's", "LSMDC15_annos", "1 empty captions", "101,079":
        assert words in " ".join(dataset.problems)


def test_mvad_lists_beside_their_sentences(tmp_path):
    files = {
        "split/train_split/TrainList.txt": "/far/KITE/video/KITE_DVS20.avi\nMR._UP_DVS1.avi\n",
        "split/train_split/TrainCorpus.txt": "SOMEONE waves.\nRain.\n\n",
        "split/valid_split/ValidList.txt": "FOG\\video\\FOG_DVS3.avi",
        "split/valid_split/ValidCorpus.txt": "A van.",
        "KITE/video/KITE_DVS20.avi": "",
    }
    dataset = load_dataset("mvad", write(tmp_path, files))
    assert contents(dataset) == {
        "KITE_DVS20": ("train", "SOMEONE waves."),
        "MR._UP_DVS1": ("train", "Rain."),
        "FOG_DVS3": ("val", "A van."),
    }
    assert dataset.clips[1].video == tmp_path / "KITE/video/KITE_DVS20.avi"
    assert "36,921 / 4,651 / 4,951" in dataset.problems[-1]


@pytest.mark.parametrize("folders", [("train", "val"), ("train_srt", "valid_srt")])
def test_mvad_subtitles_in_a_folder_for_each_split(tmp_path, monkeypatch, folders):
    kite = cues(("KITE_DVS1", "SOMEONE waves\nand leaves."), ("KITE_DVS2", ""), ("KITE_DVS3", "42"))
    files = {
        f"srt/{folders[0]}/KITE.srt": kite,
        f"srt/{folders[1]}/FOG.srt": cues(("FOG_DVS1", "Rain.")),
        "srt/all_srt/KITE.srt": kite,
    }
    monkeypatch.setattr(mvad, "STANDARD_COUNTS", (2, 1, 0))
    dataset = load_dataset("mvad", write(tmp_path, files))
    assert contents(dataset) == {
        "KITE_DVS1": ("train", "SOMEONE waves and leaves."),
        "KITE_DVS3": ("train", "42"),
        "FOG_DVS1": ("val", "Rain."),
    }
    assert len(dataset.problems) == 2 and "1 empty captions left out: line 6" in dataset.problems[0]


def test_mvad_subtitles_split_by_the_lists(tmp_path):
    files = {
        "KITE.srt": cues(("KITE_DVS1", "Rain."), ("KITE_DVS2", "A van.")),
        "TestList.txt": "KITE/video/KITE_DVS1.avi\nKITE/video/KITE_DVS9.avi\n",
    }
    dataset = load_dataset("mvad", write(tmp_path, files))
    assert contents(dataset) == {"KITE_DVS1": ("test", "Rain.")}
    assert "KITE_DVS2" in dataset.problems[0] and "KITE_DVS9" in dataset.problems[1]


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("mpii-md", {}, "no annotations-someone.csv"),
        ("mpii-md", {mpii_md.SOMEONE: CAPTIONS}, "no dataSplit.txt"),
        ("mpii-md", {mpii_md.SOMEONE: CAPTIONS, "dataSplit.txt": "M\tlater"}, "txt: line 1: split"),
        (
            "mpii-md",
            {mpii_md.SOMEONE: CAPTIONS, "dataSplit.txt": SPLIT + "1002_Fog\ttest"},
            "line 4: 1002_Fog is already in val",
        ),
        ("mpii-md", {"LSMDC16_annos_val.csv": f"{A}{TIMES}\tRain.\n{B}\tA van."}, "csv: line 2"),
        ("mpii-md", {"LSMDC16_annos_val.csv": f"{A}{TIMES}\tRain.\tA note."}, "csv: line 1"),
        ("mvad", {}, "no TrainList.txt"),
        ("mvad", {"TestList.txt": "a.avi"}, "no TestCorpus.txt"),
        ("mvad", {"TestList.txt": "a.avi\nb.avi", "TestCorpus.txt": "Rain."}, "1 lines for the 2"),
        (
            "mvad",
            {"KITE.srt": cues(("KITE_DVS1", "Rain."))},
            "nothing gives the .srt files a split",
        ),
        ("mvad", {"test/K.srt": cues(("1", "Rain."))}, "K.srt: line 1: expected a clip's name"),
        ("mvad", {"test/K.srt": cues(("K_DVS1", "Rain.")) + "K_DVS2\nFog."}, "line 5: no times"),
    ],
)
def test_unusable_files_are_refused(tmp_path, name, files, message):
    with pytest.raises(CutlineError, match=message):
        load_dataset(name, write(tmp_path, files))


@pytest.mark.parametrize("name", ["mvad", "mpii-md"])
def test_there_is_no_download(name):
    with pytest.raises(CutlineError, match="--data-dir"):
        load_dataset(name)
