"""The two styles of caption, and how each is reached in a process and in an export.

`plain` says only what the frames support. It needs a lexicon, which the packaged model has.
`benchmark` is the decoder's sentence that the datasets' metrics like best. A model without a
lexicon says what its training captions taught it, whichever style is asked for.
"""

import json
from typing import TYPE_CHECKING, Any

from safetensors.numpy import load_file

from pipeline.errors import CutlineError
from preprocessing.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pathlib import Path

    from trainer.models.captioner import Captioner

PLAIN, BENCHMARK = STYLES = ("plain", "benchmark")
LEXICON = "lexicon.safetensors"
BENCHMARK_SIGNATURES = {"serving_default": "benchmark", "from_features": "benchmark_from_features"}


def checked_style(style: str) -> str:
    if style not in STYLES:
        raise CutlineError(f"no style named {style!r}; there are {' and '.join(STYLES)}")
    return style


def style_of(manifest: dict[str, Any], style: str) -> str:
    """The style that a stored model will really use when it is asked for `style`."""
    return style if checked_style(style) == PLAIN and "lexicon" in manifest else BENCHMARK


def vocabulary_of(manifest: dict[str, Any], style: str) -> Vocabulary:
    """What decodes the word ids of a stored model's sentences in `style`."""
    is_plain = style_of(manifest, style) == PLAIN
    return Vocabulary(manifest["vocabulary"] + (manifest["lexicon"]["words"] if is_plain else []))


def styled(model: "Captioner", stored: tuple["Path", dict[str, Any]], style: str) -> Any:
    """A Keras layer whose `caption(inputs, options)` is as `Captioner.caption`, in `style`."""
    folder, manifest = stored
    if style_of(manifest, style) == BENCHMARK:
        return model
    from trainer.plain.captioner import PlainCaptioner

    return PlainCaptioner(model, load_file(folder / LEXICON), manifest["lexicon"]["words"])


def signature_for(name: str, style: str, description: str) -> str:
    """The signature that does the work of `name` in `style`.

    `description` is the answer of the export's `describe`. An export with one style has one name.
    """
    if style == BENCHMARK and BENCHMARK in json.loads(description).get("styles", ()):
        return BENCHMARK_SIGNATURES.get(name, name)
    return name
