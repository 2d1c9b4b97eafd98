"""Learning from a mixture of captioned videos, captioned stills and sentences with no picture."""
