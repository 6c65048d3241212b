"""What is sampled: a likelihood on the unit cube of its prior."""
