"""Images and signals: their shapes, their windows, and pooled feature maps."""
