"""Learning to caption video from sentences alone, in the space that SigLIP gives both."""
