"""Each notebook runs on other data by changing one cell, and shows what its text says it does.

All but one run in this process, which has TensorFlow loaded already, and whose values can be read.
"""

import ast
import io
import json
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.talks import LOGO
from tests.conftest import ROOT
from trainer.experiments.published import SCORES

NOTEBOOKS = {int(path.name[0]): path for path in (ROOT / "notebooks").glob("*.ipynb")}


@pytest.fixture(scope="module")
def jobs(job, tmp_path_factory):
    home = tmp_path_factory.mktemp("notebook-jobs")
    for model in "boundary", "gru-eve":
        shutil.copytree(job(model), home / f"shapes-{model}")
    return home


@pytest.fixture
def run(jobs, tiny_shapes, tmp_path, monkeypatch, no_java):
    """`run(number)`: the values that the notebook's cells show, and its variables."""
    monkeypatch.chdir(tmp_path)

    def executed(number, **settings):
        first, *others = code_cells(nbformat.read(NOTEBOOKS[number], 4))
        variables, shown = {}, []
        exec(first.source, variables)
        variables.update(DATASET="shapes", DATA_DIR=tiny_shapes, JOBS=jobs, **settings)
        for cell in others:
            *statements, last = ast.parse(cell.source.replace("%matplotlib inline", "")).body
            is_shown = isinstance(last, ast.Expr)
            body = ast.Module(statements if is_shown else [*statements, last], [])
            exec(compile(body, cell.id, "exec"), variables)
            value = is_shown and eval(
                compile(ast.Expression(last.value), cell.id, "eval"), variables
            )
            if is_shown and value is not None:
                shown.append(value)
        return shown, variables

    return executed


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def drawn(figure: Figure) -> np.ndarray:
    """Its pixels, which must not be blank."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=30)
    pixels = np.asarray(Image.open(png).convert("L"))
    assert pixels.std() > 5
    return pixels


def words_in(figure: Figure) -> str:
    texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
    return " ".join(" ".join(text.get_text() for text in texts).split())


def test_every_notebook_is_tested_and_is_stored_with_outputs_and_no_error():
    assert sorted(NOTEBOOKS) == [1, 2, 3, 4, 5, 6]
    for path in NOTEBOOKS.values():
        cells = code_cells(nbformat.read(path, 4))
        kinds = {output.output_type for cell in cells for output in cell.outputs}
        assert "execute_result" in kinds and "error" not in kinds, path


def test_1_downloads_a_video_and_shows_its_caption_its_rivals_and_a_strip(run, siglip, clips):
    (said, sampling, ranked, strip), variables = run(1, SAMPLE=clips[0].as_uri())
    assert Path("bigbuckbunny.mp4").read_bytes() == clips[0].read_bytes()
    assert (sampling.size, sampling.max_frames) == (224, 8)
    scores, sentences = zip(*ranked, strict=True)
    assert len({*sentences}) == len(sentences) > 4 and list(scores) == sorted(scores, reverse=True)
    assert sentences[0] == said[0] and 0 <= said[1] <= 1
    drawn(strip)
    first = variables["model"].timeline(variables["video"], longest=3).segments[0]
    assert " ".join(first.caption.split()[:2]) in words_in(strip)


def test_2_shows_a_step_with_the_sigmoids_gradient_and_draws_the_boundaries(run):
    ((fired, gradient), strip, histograms), variables = run(2)
    sigmoid = 1 / (1 + np.exp(-variables["logits"].numpy()))
    assert fired.tolist() == [0, 0, 1, 1, 1]
    assert gradient == pytest.approx(sigmoid * (1 - sigmoid), abs=1e-3)
    drawn(strip), drawn(histograms)
    assert sum(bar.get_height() for bar in histograms.axes[0].patches) > 0


def test_3_shows_that_the_encoding_tells_a_clip_from_its_reverse(run):
    ((caption, shape), forwards, backwards, tracks), variables = run(3)
    assert caption in variables["clip"].captions and shape == (12, 24)
    assert not np.array_equal(drawn(forwards), drawn(backwards))
    drawn(tracks)
    assert any(label in caption for label in variables["spec"].object_labels)


def test_4_shows_a_record_and_each_jobs_scores_beside_its_papers(run, jobs, monkeypatch):
    monkeypatch.setitem(SCORES, "shapes", SCORES["msvd"])
    (counts, record, table, curves, report), _ = run(4)
    assert counts["test"] == {"clips": 8, "captions": 24, "videos": 8}
    assert record["appearance"] == 12 * 24 and record["captions"] == 3
    assert "| boundary, in its paper | 42.5 | 32.4 |  | 63.5 |" in table.data
    for model in "boundary", "gru-eve":
        stored = json.loads((jobs / f"shapes-{model}" / "metrics.json").read_text())
        row = next(row for row in table.data.splitlines() if f"{model}, here" in row)
        assert row.endswith(f"| {stored['test']['CIDEr']:.1f} |")
        assert model in words_in(curves) and f"shapes-{model}" in report.data
    drawn(curves)


def test_5_gets_one_caption_by_every_route(run, capsys):
    (verdict, reply), variables = run(5)
    assert (verdict.version, verdict.served) == (1, None) and verdict.candidate > 0
    caption = variables["model"].caption(variables["videos"][0])
    assert capsys.readouterr().out.splitlines()[-3:] == [caption] * 3
    assert reply["predictions"][0]["caption"] == caption


def test_6_in_a_kernel_reads_the_talk_that_it_drew(siglip, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    notebook = nbformat.read(NOTEBOOKS[6], 4)
    code_cells(notebook)[0].source += "\nVOICE = False"
    nbclient.execute(notebook, cwd=str(NOTEBOOKS[6].parent), timeout=600)
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    results = [output.data["text/plain"] for output in outputs if "data" in output]
    counts, said, written = map(ast.literal_eval, results)
    assert (counts["speech"], counts["text"]) == (6, 7) and counts["scenes"] > 0
    assert said[1][1] == "The queen bee lays every egg in the hive."
    assert [text for _, _, text in written[:3]] == ["Keeping bees", LOGO, "One queen in each hive"]
    transcript = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert "\n0:00 Keeping bees\n" in transcript and "Written: Bake at 230 degrees" in transcript
