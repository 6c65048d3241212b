"""The options of a run, and the parts of a case file that do not depend on the detector."""
