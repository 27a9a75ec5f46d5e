"""The engines: blocks of ``float32`` rows in, updates or Gibbs sweeps out."""
