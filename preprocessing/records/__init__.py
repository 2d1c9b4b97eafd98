"""TFRecords of clips, made in this process or on Apache Beam."""

from pipeline._moved import old_names

__getattr__ = old_names(__name__)
