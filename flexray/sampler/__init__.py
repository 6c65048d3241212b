"""The FLEX sampler, on arrays in the unit cube. It does not depend on Ray, bilby or gravitational-wave physics."""
