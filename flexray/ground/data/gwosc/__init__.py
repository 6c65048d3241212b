"""Open data from the Gravitational Wave Open Science Center."""
