"""Fine-tunes as the tutorial does, and judges the captions before and after, as benchmarks.truth.

SUBJECT is a folder dataset: the `taught` photographs of truth_clips.tsv with Flickr8k's captions.
The `snow` rows are other photographs of that subject, and the `report` rows are everything else.
"""

import argparse
from pathlib import Path

import cutline
from benchmarks.truth import caption, clips_for, report

if __name__ == "__main__":
    flags = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("folder", "subject", "work"):
        flags.add_argument(name, type=Path, metavar=name.upper())
    given = flags.parse_args()
    job = given.work / "job"
    cutline.train(
        dataset="folder", data_dir=given.subject, job_dir=job, init_from="packaged", export=False
    )
    for use in ("snow", "report"):
        clips, work = clips_for(use), given.work / use
        caption(given.folder, clips, work / "packaged.jsonl")
        caption(given.folder, clips, work / "fine-tuned.jsonl", f"--job-dir={job}")
        report(given.folder, clips, work)
