import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.conftest import ROOT


@pytest.fixture(scope="module")
def jobs(job, tmp_path_factory):
    home = tmp_path_factory.mktemp("notebook-jobs")
    for model in "boundary", "gru-eve":
        shutil.copytree(job(model), home / f"shapes-{model}")
    return home


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_runs_on_other_data_by_changing_one_cell(
    path, jobs, tiny_shapes, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))  # No Java, as for the jobs.
    notebook = nbformat.read(path, 4)
    notebook.cells[
        1
    ].source += f"\nDATA_DIR, JOBS = Path({str(tiny_shapes)!r}), Path({str(jobs)!r})"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(output.output_type == "execute_result" for output in outputs)
