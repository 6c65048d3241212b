"""TDI data: files, noise models and simulation."""
