"""The two styles of caption, and how each is reached in a process and in an export.

`plain` says only what the frames support. The packaged model has it, and so has a model that was
fine-tuned from that. `benchmark` is the decoder's sentence that the datasets' metrics like best.
Any other model has only the second.
"""

import json
from typing import TYPE_CHECKING, Any

from safetensors.numpy import load_file

from pipeline.errors import CutlineError
from preprocessing.text.vocabulary import Vocabulary
from trainer import storage

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner

PLAIN, BENCHMARK = STYLES = ("plain", "benchmark")
BENCHMARK_SIGNATURES = {"serving_default": "benchmark", "from_features": "benchmark_from_features"}


def chosen_style(asked: str | None, has_plain: bool = True) -> str:
    """Returns the style that was `asked` for, or else the plain one if the model has it."""
    if asked and asked not in STYLES:
        raise CutlineError(f"no style named {asked!r}; there are {' and '.join(STYLES)}")
    if asked == PLAIN and not has_plain:
        raise CutlineError(
            "this model has no plain style, which only the packaged model and those fine-tuned "
            "from it by Cutline 0.3 have; drop --style, or fine-tune again in a new --job-dir"
        )
    return asked or (PLAIN if has_plain else BENCHMARK)


def style_of(manifest: dict[str, Any], asked: str | None) -> str:
    """`chosen_style`, for a stored model."""
    return chosen_style(asked, storage.lexicon_manifest(manifest) is not None)


def vocabulary_of(manifest: dict[str, Any], style: str) -> Vocabulary:
    """What decodes the word ids of a stored model's sentences in `style`."""
    return Vocabulary(manifest["vocabulary"]).including(_lexicon_words(manifest, style))


def styled(model: "Captioner", manifest: dict[str, Any], style: str) -> Any:
    """A Keras layer whose `caption(inputs, options)` is as `Captioner.caption`, in `style`."""
    if not (words := _lexicon_words(manifest, style)):
        return model
    from trainer.plain.captioner import PlainCaptioner

    return PlainCaptioner(model, load_file(storage.locate(None)[0] / storage.LEXICON), words)


def _lexicon_words(manifest: dict[str, Any], style: str) -> list[str]:
    """Empty unless `style` is the plain one, and the model has it."""
    packaged = storage.lexicon_manifest(manifest) if style == PLAIN else None
    return list(packaged["lexicon"]["words"]) if packaged else []


def signature_for(name: str, style: str | None, description: str) -> str:
    """The signature that does the work of `name` in `style`.

    `description` is the answer of the export's `describe`. An export with one style has one name.
    """
    has_both = "styles" in json.loads(description)
    if chosen_style(style, has_both) == BENCHMARK and has_both:
        return BENCHMARK_SIGNATURES.get(name, name)
    return name
