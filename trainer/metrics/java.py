"""pycocoevalcap's two Java programs, started so that no locale, path or caption can break them."""

import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from pipeline.errors import CutlineError

INSTALL = "install a Java runtime, such as Debian's default-jre-headless"
_JAVA = ["java", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]


def has_java() -> bool:
    # macOS has a `java` that only offers to install one.
    return bool(shutil.which("java")) and not _run(["-version"], "", Path.cwd()).returncode


def ptb_tokens(lines: Sequence[str]) -> list[list[str]]:
    """Through a pipe, since pycocoevalcap's wrapper writes into its own installation."""
    program = ["-cp", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR]
    program += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    done = _run(program, "\n".join(lines) + "\n", Path(ptbtokenizer.__file__).parent)
    tokenised = done.stdout.split("\n")[:-1]
    if done.returncode or len(tokenised) != len(lines):
        raise CutlineError(
            f"The PTB tokenizer gave {len(tokenised)} lines for {len(lines)}: {done.stderr[:200]}"
        )
    return [line.split() for line in tokenised]


class Meteor(meteor.Meteor):
    """Names the paraphrase table by a relative path: METEOR misreads a space in its own."""

    def __init__(self) -> None:
        program = ["-Xmx2G", "-jar", meteor.METEOR_JAR, "-", "-", "-stdio", "-l", "en", "-norm"]
        self.lock = threading.RLock()  # Its destructor takes the lock, also after an error.
        self.meteor_p = subprocess.Popen(
            [*_JAVA, *program, "-a", "data/paraphrase-en.gz"],
            cwd=Path(meteor.__file__).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )


def _run(program: list[str], text: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*_JAVA, *program], input=text, cwd=folder, capture_output=True, encoding="utf-8"
    )
