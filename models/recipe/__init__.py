"""How the shipped model is made. It needs the `recipe` extra and espeak-ng."""
