"""Teaching a model: words from takes or spelling, and the phoneme codebook."""
