"""The Hybrid-GAN of Desai et al. (2022). Only ``training`` needs the ``gan`` extra."""
