import json
import shutil

import pytest

from preprocessing.datasets import shapes
from tests.processes import finish

FLAGS = ("--dataset=shapes", "--model=gru-eve")


@pytest.mark.slow
def test_worker_processes_write_what_the_local_path_does(cutline, no_java, tmp_path):
    data, output = tmp_path / "data", tmp_path / "records"
    shapes.generate(data, {"train": 9, "val": 1, "test": 2})
    for name in "train-0003", "val-0000":
        (data / "videos" / f"{name}.mp4").write_bytes(b"")
    local = cutline("preprocess", *FLAGS, f"--data-dir={data}")
    beam = (
        "--runner=FnApiRunner",
        "--direct_running_mode=multi_processing",
        "--direct_num_workers=2",
    )
    places = (f"--data-dir=file://{data}", f"--output=file://{output}")
    status, _, err = finish("preprocess", *FLAGS, *places, *beam)
    assert (status, local.status) == (1, 1) and "Traceback" not in err, err

    shards = sorted(output.glob("*.tfrecord"))
    assert len(shards) == 3
    for shard in shards:
        assert shard.read_bytes() == (tmp_path / local.out.strip() / shard.name).read_bytes()
    failures = [json.loads(line) for line in (output / "failures.jsonl").read_text().splitlines()]
    assert [failure["clip"] for failure in failures] == ["train-0003", "val-0000"]
    assert f"file://{data}/videos/train-0003.mp4: the file is empty" in failures[0]["error"]

    shutil.rmtree(data / "videos")
    train = (
        "train",
        f"--data-dir={data}",
        f"--records=file://{output}",
        "--epochs=1",
        "--no-export",
    )
    assert "(2 clips" in cutline(*train, *FLAGS, f"--job-dir={tmp_path}/a").out
    cutline(*train, "--dataset=shapes", f"--job-dir={tmp_path}/b").refused("other features")
    shards[0].write_bytes(b"")
    cutline(*train, *FLAGS, f"--job-dir={tmp_path}/c").refused(shards[0].name, "cut short")


def test_a_mistyped_flag_is_not_passed_to_beam(cutline, tiny_shapes):
    flags = ("preprocess", *FLAGS, f"--data-dir={tiny_shapes}", "--max-frame=3")
    cutline(*flags).refused("--max-frame=3")
    cutline(*flags, "--runner=DirectRunner").refused("--max-frame=3")


def test_beams_flags_are_taken_in_all_their_spellings():
    from preprocessing.records.beam_pipeline import BeamWriter

    flags = "--extra_package=a.whl --worker_machine_type n1 --experiment=x --no_use_public_ips"
    options = BeamWriter(["--runner=DataflowRunner", *flags.split()])._options.get_all_options()
    assert (options["extra_packages"], options["machine_type"]) == (["a.whl"], "n1")
