"""The describers: vision-language models that are asked what happens in a clip.

`remote` asks a server's. `local` runs SmolVLM2 (Marafioti et al. 2025) in Keras: a SigLIP tower
turns each frame into 64 vectors, and a small Llama reads them as if they were words. Only `layers`
and `graph` import Keras.
"""
