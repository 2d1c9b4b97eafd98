"""The describer: SmolVLM2 (Marafioti et al. 2025), an open vision-language model, in Keras.

A SigLIP tower turns each frame into 64 vectors, and a small Llama reads them as if they were words.
Only `layers` and `graph` import Keras.
"""
