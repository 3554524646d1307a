"""The experiments of Desai et al. (2022), and the harder tests that the paper leaves out."""
