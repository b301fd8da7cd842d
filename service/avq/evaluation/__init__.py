"""Measuring a model, and showing why it missed a word."""
