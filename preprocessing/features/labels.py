"""Which of a network's labels meet the dictionary of the training captions."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pipeline.errors import CutlineError
from preprocessing.backbones import NETWORKS
from preprocessing.features.specification import FeatureSpec
from preprocessing.text.vocabulary import normalise

MAX_VERBS = 100
_ALSO_CALLED = {
    "person": ("man", "woman", "boy", "girl", "people", "someone"),
    "tv": ("television",),
    "tvmonitor": ("tv", "television"),
    "airplane": ("plane",),
    "aeroplane": ("plane", "airplane"),
    "bicycle": ("bike",),
    "motorcycle": ("motorbike",),
    "couch": ("sofa",),
}


def with_labels(
    spec: FeatureSpec, captions: Iterable[str], object_labels: Sequence[str] = ()
) -> FeatureSpec:
    """`spec` with its labels chosen by the training `captions`."""
    if not (spec.objects or spec.actions):
        return spec
    sentences = [normalise(caption).split() for caption in captions]
    words = set(itertools.chain.from_iterable(sentences))
    if spec.objects:
        labels = object_labels or NETWORKS[spec.objects].labels()
        spec = replace(spec, object_labels=in_dictionary(labels, words))
    if spec.actions == "c3d":
        spec = replace(spec, action_labels=in_dictionary(NETWORKS["c3d"].labels(), words))
    elif spec.actions:
        spec = replace(spec, action_labels=verbs(sentences))
    for stream, source, labels in (
        ("objects", spec.objects, spec.object_labels),
        ("actions", spec.actions, spec.action_labels),
    ):
        if source and not any(labels):
            raise CutlineError(
                f"the training captions use none of the labels of {source}; pass --{stream}=none"
            )
    return spec


def in_dictionary(labels: Sequence[str], words: Collection[str]) -> tuple[str, ...]:
    """`labels`, with "" for those that the captions never use.

    A label is used if its last word is ("sports ball" by "ball"), in the singular or the plural, or
    an everyday name for it is ("person" by "man").
    """

    def used(label: str) -> bool:
        noun = (normalise(label.split("(")[0]).split() or [""])[-1]
        names = (noun, *_ALSO_CALLED.get(noun, ()))
        return bool(noun) and any(name + end in words for name in names for end in ("", "s", "es"))

    return tuple(label if used(label) else "" for label in labels)


def verbs(sentences: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The commonest words in "-ing" that follow "is" or "are", which needs no tagger."""
    counts = Counter(
        word
        for sentence in sentences
        for before, word in itertools.pairwise(sentence)
        if before in ("is", "are") and word.endswith("ing") and word != "being"
    )
    return tuple(sorted(counts, key=lambda word: (-counts[word], word))[:MAX_VERBS])
