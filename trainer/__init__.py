"""From TFRecords to a trained, scored and exported model."""
