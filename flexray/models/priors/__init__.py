"""bilby's priors: parsing, serialization, and the map to the unit cube."""
