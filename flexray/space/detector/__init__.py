"""The orbit, noise and response of a detector in space, and the waveform that it observes."""
