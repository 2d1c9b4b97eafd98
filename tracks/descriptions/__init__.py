"""Audio description: what a listener who cannot see the picture is told, and when."""
