import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest

from pipeline.errors import CutlineError, VideoError
from preprocessing.features.ready_made import open_store

CLIPS = {
    "-a_1_5": np.array([[1, 2, 3], [0, 0, 0], [4, 5, 6]]),
    "b.2": np.array([[7, 8, 9]]),
    "c": np.array([[1, 1, 1], [2, 2, 2]]),
}
FORMS = [
    *("npy", "avi.npy", "npz", "one npz", "hdf5", "groups", "wrapped"),
    *("stacked npy", "stacked npz", "stacked hdf5"),
]


def hdf5(path, members):
    with h5py.File(path, "w") as file:
        for name, value in members.items():
            file[name] = value
    return path


def save(folder, form, clips):
    folder.mkdir(exist_ok=True)
    ids = sorted(clips, reverse=True)
    stack = np.stack([np.pad(clips[clip], ((0, 4 - len(clips[clip])), (0, 0))) for clip in ids])
    match form:
        case "npy" | "avi.npy":
            for clip, steps in clips.items():
                np.save(folder / f"{clip}.{form}", steps.astype(np.float16))
            (folder / f"._c.{form}").write_text("left by an archiver")
        case "npz":
            for clip, steps in clips.items():
                np.savez(folder / f"{clip}.npz", features=steps, fps=25)
        case "one npz":
            np.savez_compressed(folder / "all.npz", **clips)
        case "hdf5":
            hdf5(folder / "all.h5", clips)
        case "groups":
            hdf5(folder / "all.h5", {f"{clip}/c3d_features": v for clip, v in clips.items()})
        case "wrapped":
            hdf5(folder / "all.h5", {f"features/{clip}": v for clip, v in clips.items()})
        case "stacked npy":
            np.save(folder / "all.npy", stack)
            (folder / "all.ids.txt").write_text("\r\n".join(ids) + "\r\n")
        case "stacked npz":
            np.savez(folder / "all.npz", feats=stack, ids=ids)
        case "stacked hdf5":
            hdf5(folder / "all.h5", {"feats": stack, "lens": [2, 1, 3], "video_ids": ids})
    return next(folder.glob("all.[nh]*"), folder)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_steps(tmp_path, form):
    store = pickle.loads(pickle.dumps(open_store(save(tmp_path, form, CLIPS), "motion")))
    assert (store.width, store.labels, store.ids()) == (3, (), sorted(CLIPS))
    assert "c" in store and "d" not in store
    for clip, steps in CLIPS.items():
        np.testing.assert_array_equal(store.read(clip, 99), steps.astype(np.float32), strict=True)
    with pytest.raises(VideoError, match="no features for clip d"):
        store.read("d")

    changed = open_store(save(tmp_path / "new", form, CLIPS | {"c": CLIPS["c"] * 2}), "motion")
    assert [changed.digest(clip) == store.digest(clip) for clip in CLIPS] == [True, True, False]


def test_a_small_pickle_works_in_another_process_without_tensorflow(tmp_path):
    np.savez(tmp_path / "all.npz", **{f"video{n}": np.full(2, n) for n in range(300)})
    data = pickle.dumps(open_store(tmp_path / "all.npz", "motion"))
    assert len(data) < 1000
    code = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).read('video7'),"
        "{'tensorflow', 'keras', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], input=data) == b"[[7. 7.]] set()\n"


@pytest.mark.parametrize(
    ("shape", "steps"), [((3,), 1), ((1, 4, 3), 4), ((4, 3, 1, 1), 4), ((1, 3, 1, 1), 1)]
)
def test_spare_axes_are_dropped(tmp_path, shape, steps):
    np.save(tmp_path / "a.npy", np.ones(shape))
    assert open_store(tmp_path, "appearance").read("a").shape == (steps, 3)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ones((2, 5)), "5 wide, where the others are 3"),
        (np.ones((0, 3)), "empty"),
        (np.zeros((2, 3)), "only zeros"),
        (np.array([1, np.nan, 2]), "NaN"),
        (np.array([1, 1e300, 2]), "infinite"),
        (np.ones((2, 2, 3)), "shape"),
        (np.array(["x"]), "not real numbers"),
        (np.array([{}]), "cannot be read"),
        (b"", "not a NumPy file"),
        (b"\x93NUMPY\x01\x00", "cannot be read"),
    ],
)
def test_a_bad_clip_costs_only_itself(tmp_path, value, message):
    save(tmp_path, "npy", CLIPS)
    path = tmp_path / "+first.npy"
    path.write_bytes(value) if isinstance(value, bytes) else np.save(path, value)
    store = open_store(tmp_path, "appearance")
    assert store.read("c").shape == (2, 3) and store.digest("+first")
    with pytest.raises(VideoError, match=rf"first.npy: clip \+first: .*{message}"):
        store.read("+first")


def test_zeros_are_silence(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4, 2)))
    assert open_store(tmp_path, "audio").read("a").tolist() == [[0, 0]]


def test_a_group_may_hold_an_array_for_each_stream(tmp_path):
    path = hdf5(tmp_path / "all.h5", {"a/motion": np.ones(2), "a/audio": np.ones(3)})
    assert [open_store(path, stream).width for stream in ("motion", "audio")] == [2, 3]
    with pytest.raises(CutlineError, match=r"cannot tell which array .*\(audio, motion\)"):
        open_store(path, "appearance")


def test_ids_are_never_guessed_and_nothing_is_unpickled(tmp_path):
    stack = np.ones((2, 4, 3))
    for name in "bare.npy", "short.npy":
        np.save(tmp_path / name, stack)
    (tmp_path / "short.ids.txt").write_text("a\n")
    np.save(tmp_path / "dict.npy", {"a": stack})
    np.savez(tmp_path / "unnamed.npz", *stack)
    hdf5(tmp_path / "bare.h5", {"feats": stack, "lens": [4, 4]})
    hdf5(tmp_path / "lone.h5", {"resnet": stack})
    hdf5(tmp_path / "twice.h5", {"a": stack[0], "a.avi": stack[1]})
    (tmp_path / "cut.h5").write_bytes((tmp_path / "bare.h5").read_bytes()[:900])
    (tmp_path / "all.pkl").write_bytes(pickle.dumps({"a": stack}))
    (tmp_path / "empty").mkdir()
    for name, message in {
        "bare.npy": "no clip ids.*bare.ids.txt",
        "bare.h5": "no clip ids",
        "lone.h5": "no clip ids",
        "short.npy": "1 ids for the 2 rows",
        "unnamed.npz": "have no names",
        "twice.h5": "clip a is there twice",
        "dict.npy": "a pickle",
        "all.pkl": "a pickle",
        "cut.h5": "cannot be read",
        "short.ids.txt": "not a .npy",
        "empty": "holds no clips",
        "absent": "no such file",
    }.items():
        with pytest.raises(CutlineError, match=f"{name}: .*{message}"):
            open_store(tmp_path / name, "motion")


BOX = "0 0.5 0.5 0.1 0.1\n"


def detections(folder, files, names=("classes.txt", "dog\nred kite\n")):
    for name, text in [names, *files.items()]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return open_store(folder, "objects")


@pytest.mark.parametrize(
    "name", ["a_1_5_{}.txt", "labels/a_1_5_{}.txt", "a_1_5/{:04}.txt", "a_1_5/labels/frame{}.txt"]
)
def test_detections_are_summed_up_at_five_frames(tmp_path, name):
    files = {
        name.format(3): "1 0.25 0.5 0.1 0.1 0.5\n1 0.75 0.25 0.1 0.1 0.75 12\n",
        name.format(4): BOX,
        name.format(11): "",
        name.format(19): BOX,
    }
    store = pickle.loads(pickle.dumps(detections(tmp_path, files)))
    assert (store.labels, store.width, store.ids()) == (("dog", "red kite"), 8, ["a_1_5"])
    expected = np.zeros((5, 8), np.float32)  # Frames 3, 7, 11, 15 and 19 of 20.
    expected[0, 4:], expected[4, :4] = (0.75, 2, 0.5, 0.375), (1, 1, 0.5, 0.5)
    np.testing.assert_array_equal(store.read("a_1_5", 20), expected, strict=True)
    with pytest.raises(VideoError, match="has only 10 frames"):
        store.read("a_1_5", 10)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        (range(1, 11), [2, 4, 6, 8, 10]),
        (range(10), [1, 3, 5, 7, 9]),
        (range(1, 3), [1, 1, 2, 2, 2]),
        (range(0, 520, 10), [50, 150, 260, 360, 460]),
    ],
)
def test_the_numbering_and_length_come_from_the_files(tmp_path, numbers, expected):
    store = detections(tmp_path, {f"a_{n}.txt": f"0 {n / 1000} 0 0 0" for n in numbers})
    assert store.read("a")[:, 2] * 1000 == pytest.approx(expected)


def test_a_clip_with_no_detections_is_zeros_not_missing(tmp_path):
    flat = detections(tmp_path / "flat", {"a_1.txt": BOX})
    assert "b" in flat and flat.ids() == ["a"] and flat.read("b").tolist() == [[0] * 8] * 5
    (tmp_path / "nested" / "b").mkdir(parents=True)
    nested = detections(tmp_path / "nested", {"a/1.txt": BOX})
    assert "b" in nested and not nested.read("b", 30).any() and "c" not in nested


def test_the_digest_follows_a_clips_own_labels(tmp_path):
    before = detections(tmp_path, {"a_1.txt": BOX, "b_1.txt": BOX})
    digests = [before.digest(clip) for clip in "ab"]
    after = detections(tmp_path, {"b_2.txt": BOX})
    assert after.digest("a") == digests[0] and after.digest("b") != digests[1]


@pytest.mark.parametrize(
    "names",
    [
        ("obj.names", "no\r\nred kite\r\n\r\n"),
        ("data.yaml", "nc: 2\nnames: [no, 'red kite']"),
        ("data.yaml", "names:\n  1: red kite\n  0: no\n"),
    ],
)
def test_class_names(tmp_path, names):
    detections(tmp_path, {"labels/a_1.txt": BOX}, names)
    assert open_store(tmp_path / "labels", "objects").labels == ("no", "red kite")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "class 2"),
        ("0 320 240 10 10", "fractions"),
        ("0 nan 0.5 0.1 0.1", "fractions"),
        ("0 0.5 0.5 0.1 0.1 87", "confidence 87"),
        ("0 0.1 0.1 0.2 0.2 0.3 0.3", "expected the numbers"),
        ("dog 0.5 0.5 0.1 0.1", "expected the numbers"),
    ],
)
def test_a_bad_label_is_placed(tmp_path, line, message):
    with pytest.raises(VideoError, match=f"a_1.txt: line 2: clip a: .*{message}"):
        detections(tmp_path, {"a_1.txt": BOX + line}).read("a")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no label files"),
        ({"video7.txt": BOX}, "is named CLIP_FRAME.txt"),
        ({"a_1.txt": BOX, "a_01.txt": BOX}, "the same frame"),
        ({"out/a_1.txt": BOX, "out/b_2.txt": BOX}, "not frames of one clip"),
        ({"classes.txt": "dog\n\nkite"}, "line 2: blank"),
        ({"obj.names": "cat"}, "different classes"),
        ({"data.yaml": "names: {0: dog, 2: kite}"}, "expected `names`"),
        ({"data.yaml": "names: [dog"}, "line 1: not valid YAML"),
    ],
)
def test_an_unusable_folder_of_labels_is_refused(tmp_path, files, message):
    with pytest.raises(CutlineError, match=message):
        detections(tmp_path, files)
