"""A run's settings, as plain frozen values. Importing them needs no Keras."""

from dataclasses import dataclass, field

from preprocessing.features.specification import FeatureSpec

# Features. A head start embeds frames by their principal components, which are slow beyond this.
WIDEST_TO_ANALYSE = 8192


@dataclass(frozen=True)
class Architecture:
    """A model's kind and sizes.

    Attributes:
        model: A key of trainer.models.KINDS.
        embedding: The width of a word's vector.
        units: The width of the recurrent states.
        layers: Of the decoder.
        parts: Optional parts, which the boundary and hybrid models' encoders describe.
        memories: How many training clips it remembers. Training sets this.
        taught: How many of those, the last, fine-tuning gave to the plain style. Training sets it.
    """

    model: str
    embedding: int
    units: int
    layers: int = 1
    dropout: float = 0.0
    parts: tuple[str, ...] = ()
    memories: int = 0
    taught: int = 0


@dataclass(frozen=True)
class Decoding:
    """How a model's scores become sentences.

    Attributes:
        length_penalty: A sentence's log probability is divided by its length to this power.
        longest_echo: The longest phrase, in words, that may not follow itself.
        consensus: How many samples, drawn at `temperature`, vote among the beam's sentences.
        timeline_rate: Frames per second that a timeline looks at.
    """

    beam: int = 5
    max_words: int = 20
    length_penalty: float = 0.7
    longest_echo: int = 8
    consensus: int = 0
    temperature: float = 1.0
    timeline_rate: float = 2.0


@dataclass(frozen=True)
class Training:
    """How a model is fitted.

    Attributes:
        batch: Captions in a step. Each video in it is encoded once for `captions_per_video`.
        decay: Warm up, then lower the learning rate along a cosine.
        min_count: Rarer words are left out of the vocabulary.
        monitor: The validation figure, "CIDEr" or "loss", that picks the epoch to keep.
        patience: Stop after this many epochs without a better one.
        self_critical_epochs: Epochs on the CIDEr-D reward, after those on the likelihood.
        buckets: Batch captions and videos of like length together, which wastes less on padding.
        precision: A Keras policy: "mixed_float16" or "mixed_bfloat16" computes in that type.
        head_start: Begin from weights that suit few videos: see the layers' `take_head_start`.
        bridged: In a head start, the boundary paper's encoders embed frames through the packaged
            model's map from pictures to meanings, if they read its backbone and nothing else.
        commonest: The most words that a new vocabulary keeps.
        per_sentence: Follow the gradient of the loss summed over each sentence, not averaged over
            its words. Adadelta's steps depend on that scale.
        epsilon: What RMSprop adds to the mean squared gradient, under the root.
        averaging: If set, what is validated and kept is an exponential moving average of the
            weights, with this momentum.
    """

    epochs: int
    batch: int = 64
    captions_per_video: int = 4
    optimizer: str = "adamw"
    learning_rate: float = 2e-3
    decay: bool = True
    min_count: int = 1
    monitor: str = "CIDEr"
    patience: int = 8
    self_critical_epochs: int = 0
    self_critical_rate: float = 1e-4
    buckets: bool = False
    precision: str = "float32"
    head_start: bool = False
    commonest: int | None = None
    per_sentence: bool = False
    epsilon: float = 1e-7
    averaging: float | None = None
    bridged: bool = False


@dataclass(frozen=True)
class StandIns:
    """How captions stand in for videos.

    Attributes:
        vectors: Captions of each clip to embed: of the main dataset, and of the others.
        likeness: The range of cosines between a stand-in and the captions it was made from.
        own_caption: How often the caption to predict is one of those.
        others_share: The share of stand-ins that come from the other datasets.
        per_epoch: Stand-ins in an epoch, for each clip of the main dataset.
    """

    vectors: tuple[int, int] = (6, 1)
    likeness: tuple[float, float] = (0.2, 0.58)
    own_caption: float = 0.25
    others_share: float = 0.4
    per_epoch: int = 8


@dataclass(frozen=True)
class Mixture:
    """How clips with pictures and clips with only captions are learned from together.

    Attributes:
        pictures: Use the training clips' pictures. Without them, all are imagined from captions.
        imagined: How often a clip that has pictures is shown imagined ones.
        jitter: Noise on real pictures, as a share of how far pictures of one meaning differ.
        scatter: Noise on imagined pictures, as the same share.
        typicality: A caption's chance is its agreement with the clip's others, to this power.
        epoch_share: Captions in an epoch, as a share of all of them.
        from_words: A clip with no picture gets its meaning from the packaged model's word vectors,
            and the text tower reads only the captions that have too many other words.
        plain: A model that goes on from one with the plain style has it too, with the new words.
    """

    pictures: bool = True
    imagined: float = 0.2
    jitter: float = 0.4
    typicality: float = 2.0
    epoch_share: float = 1.0
    from_words: bool = False
    scatter: float = 1.0
    plain: bool = False


@dataclass(frozen=True)
class Recipe:
    """All of a run but its data and seed.

    Attributes:
        stand_ins: With them, a hybrid model learns from captions alone.
        word_vectors: The word embedding starts from fastText's vectors.
        mixture: With it, training clips that have no picture teach through their captions.
    """

    name: str
    features: FeatureSpec
    architecture: Architecture
    training: Training
    decoding: Decoding = field(default_factory=Decoding)
    stand_ins: StandIns | None = None
    word_vectors: bool = False
    mixture: Mixture | None = None
