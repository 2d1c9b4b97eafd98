import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.parametrize("name", ["pipeline.py", "trainer.py", "serving/__init__.py"])
def test_a_users_module_that_shadows_a_package_is_named(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("print('it ran')")
    command = [sys.executable, "-c", "import cutline"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"{name} shadows Cutline's package" in done.stderr.splitlines()[-1]
    assert not done.stdout


@pytest.mark.parametrize(
    ("pretence", "words"),
    [
        ("sys.version_info = (3, 14, 0)", "3.11.4 to 3.13"),
        ("sys.version_info = (3, 10, 9)", "3.11.4 to 3.13"),
        ("sys.platform, platform.machine = 'darwin', lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_run_refuses_a_python_that_tensorflow_has_no_build_for(pretence, words, tmp_path):
    for name in "run", "setup.cfg":
        shutil.copy(ROOT / name, tmp_path)
    python = tmp_path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport platform, sys\n{pretence}\nexec(sys.stdin.read())"
    )
    python.chmod(0o755)
    env = {**os.environ, "PYTHON": str(python)}
    done = subprocess.run([tmp_path / "run", "true"], env=env, capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr and not (tmp_path / ".venv").exists()
