import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.slow
def test_in_ci_every_kind_of_skip_fails(tmp_path):
    (tmp_path / "conftest.py").write_text("from tests.conftest import pytest_runtest_makereport")
    (tmp_path / "test_them.py").write_text(
        "import pytest\n"
        "def test_called(): pytest.skip('no')\n"
        "def test_imported(): pytest.importorskip('no_such_module')\n"
        "@pytest.mark.skip\n"
        "def test_marked(): pass\n"
    )
    env = {**os.environ, "CUTLINE_NO_SKIPS": "1", "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, env=env, capture_output=True
    )
    assert b"2 failed, 1 error" in done.stdout, done.stdout
