"""TFRecords of clips, made in this process or on Apache Beam."""
