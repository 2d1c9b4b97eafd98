"""From videos and captions to TFRecords."""
