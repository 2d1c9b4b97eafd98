"""How a Keras network is run: as a graph on its backend, or converted for a CPU."""
