"""Small services that every layer uses."""
