"""Convert a bilby_pipe configuration to a case with the same likelihood and prior."""
