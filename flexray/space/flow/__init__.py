"""The normalizing flow, its training and its samples."""
