"""From sentence templates to a graph of words, and from English text to phonemes."""
