"""The papers' models with three ways of choosing a sentence: greedy, a beam, and a beam's vote.

It reads the jobs of benchmarks.papers. A run of the learning curve is scored on the training and
validation videos that it did not learn from, which may be used for choosing. Any other is scored
on the test clips.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.papers import ROWS, RUNS, is_broken, with_videos
from benchmarks.real_clips import parser
from preprocessing.datasets import Dataset, load_dataset
from preprocessing.records.shards import build_records
from trainer import storage
from trainer.metrics.bootstrap import interval
from trainer.metrics.coco import Scorer
from trainer.recipes import paper
from trainer.training.validation import Predictor
from trainer.training.video_data import VideoData

VOTING = paper.FULL_GRU_EVE.decoding
WAYS = {
    "greedy": replace(VOTING, beam=1, consensus=0),
    "beam": replace(VOTING, consensus=0),
    "voting": VOTING,
}


def unseen(dataset: Dataset, videos: int) -> Dataset:
    """Returns as test clips all the others that a run on so many videos did not learn from."""
    taught = {clip.id for clip in with_videos(dataset, videos).split("train")}
    others = (c for c in dataset.clips if c.split != "test" and c.id not in taught)
    return replace(dataset, clips=tuple(replace(clip, split="test") for clip in others))


def compare(name: str, job: Path, dataset: Dataset, scorer: Scorer) -> None:
    row, _, videos = name.partition("-")
    scored = unseen(dataset, int(videos)) if videos else dataset
    model, references = storage.load_model(*storage.locate(job)), scored.references("test")
    # The model's own features hold the object labels that its training captions chose.
    recipe = replace(replace(ROWS[row], dataset="msvd").resolved(), features=model.features)
    records = build_records(scored, recipe.features)
    data = VideoData(records, "test", references, model.vocabulary, recipe)
    greedy: dict[str, float] = {}
    for way, decoding in WAYS.items():
        predict = Predictor(model, decoding)
        said = {data.ids[clip]: caption for clip, caption in predict(data)}
        ciders = scorer.cider_by_clip(said, references)
        greedy = greedy or ciders
        gain = interval(ciders[clip] - greedy[clip] for clip in ciders)
        cells = name, len(said), way, interval(ciders.values()), gain
        print(f"| {' | '.join(map(str, cells))} | {sum(map(is_broken, said.values()))} |")


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--job-dir", type=Path, default=Path("jobs/papers"))
    flags.add_argument("--runs", nargs="+", choices=RUNS, default=["boundary-80", "fourier-80"])
    given = flags.parse_args()
    msvd, shared = load_dataset("msvd", given.data / "msvd"), Scorer()
    print(f"| run | clips | decoding | CIDEr | less greedy | broken |\n{'|---' * 6}|")
    for chosen in given.runs:
        compare(chosen, given.job_dir / chosen, msvd, shared)
