"""The outputs of a run: the bilby result, the stored network, plots, the report and comparisons."""
